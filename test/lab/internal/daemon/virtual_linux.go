package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/lab/internal/fabric"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/vm"
)

// virtualSpec describes a server as a virtual machine of its type's size.
func virtualSpec(s hetznersim.Server) *vm.Spec {
	cores, memoryGB := s.Size()
	return &vm.Spec{ServerID: s.ID, CPUs: cores, MemoryMiB: memoryGB << 10}
}

func (m *machine) bootVirtual(ctx context.Context, p plan) error {
	spec := *p.virtual
	if !spec.Image.Built() {
		return fmt.Errorf("a server with the image %s is a virtual machine, whose image is missing: run `make up VM=1`", layout.VirtualImage)
	}
	host, err := m.fabric.NewVirtualHost()
	if err != nil {
		return err
	}
	m.setHost(host)
	if err := m.wire(ctx, p.wiring); err != nil {
		return err
	}
	spec.Dir, spec.Interfaces = m.dir(), interfaces(host)
	booted, err := vm.Boot(ctx, spec, host.Space())
	if err != nil {
		return err
	}
	m.booted = p.boots
	m.setSystem(booted)
	return nil
}

func interfaces(host *fabric.Host) []vm.Interface {
	var all []vm.Interface
	for _, card := range host.Cards() {
		all = append(all, vm.Interface{Tap: card.Tap, MAC: card.MAC, Port: card.Bus})
	}
	return all
}

func (m *machine) console() ([]byte, error) {
	log, err := os.ReadFile(filepath.Join(m.dir(), vm.ConsoleLog))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	return log, err
}

func (d *daemon) console(_ context.Context, name string) ([]byte, error) {
	m, err := d.findMachine(name)
	if err != nil {
		return nil, err
	}
	return m.console()
}
