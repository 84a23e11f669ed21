package vm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

const (
	addBackend    command[backend, none] = "netdev_add"
	deleteBackend command[object, none]  = "netdev_del"
	addDevice     command[device, none]  = "device_add"
	deleteDevice  command[object, none]  = "device_del"
)

type object struct {
	ID string `json:"id"`
}

type backend struct {
	object
	Type       string `json:"type"`
	Name       string `json:"ifname"`
	Script     string `json:"script"`
	DownScript string `json:"downscript"`
}

type device struct {
	object
	Driver  string `json:"driver"`
	Backend string `json:"netdev"`
	Bus     string `json:"bus"`
	MAC     string `json:"mac"`
	// ROM stays empty, as nothing boots from the network.
	ROM string `json:"romfile"`
}

func (i Interface) backend() backend {
	return backend{object: object{i.Tap}, Type: "tap", Name: i.Tap, Script: "no", DownScript: "no"}
}

func (i Interface) device() device {
	return device{object: object{i.Tap}, Driver: "virtio-net-pci", Backend: i.Tap, Bus: fmt.Sprintf("port%d", i.Port), MAC: i.MAC.String()}
}

func mustJSON[T backend | device](value T) []byte {
	encoded, _ := json.Marshal(value) // Both hold only strings.
	return encoded
}

// Plug makes the running machine's network cards those given. The guest takes a moment to let go of a card, and
// until then its port cannot be used again. Only one goroutine may call it.
func (m *Machine) Plug(ctx context.Context, interfaces []Interface) error {
	for _, tap := range slices.Clone(m.plugged) {
		if slices.ContainsFunc(interfaces, func(i Interface) bool { return i.Tap == tap }) {
			continue
		}
		if _, err := deleteDevice.call(ctx, m.monitor, object{tap}); err != nil {
			return err
		}
		m.plugged = slices.DeleteFunc(m.plugged, func(t string) bool { return t == tap })
		if _, err := deleteBackend.call(ctx, m.monitor, object{tap}); err != nil {
			return err
		}
	}
	for _, i := range interfaces {
		if slices.Contains(m.plugged, i.Tap) {
			continue
		}
		if _, err := addBackend.call(ctx, m.monitor, i.backend()); err != nil {
			return err
		}
		if _, err := addDevice.call(ctx, m.monitor, i.device()); err != nil {
			_, _ = deleteBackend.call(ctx, m.monitor, object{i.Tap})
			return err
		}
		m.plugged = append(m.plugged, i.Tap)
	}
	return nil
}
