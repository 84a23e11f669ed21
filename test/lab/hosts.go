package lab

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/test/hetznersim"
	"github.com/werft-capi/werft/test/hetznersim/sshhost"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/sshkey"
)

// HostImage is the path, in a rescue system, of an image to install. It holds what BareImage does.
const HostImage = layout.HostImage

// Host is a dedicated server in the lab's Robot account.
type Host struct {
	Number int64
	// Name is that of its node, for Exec, Hang and Freeze. It is not the server's name in Robot.
	Name  string
	Disks []sshhost.Disk
}

// AddHost orders a dedicated server with two blank disks. It costs nothing until it is reset into
// the rescue system. Sim().RemoveRobotServer gives it back.
func (l *Lab) AddHost(ctx context.Context) (Host, error) {
	server, err := l.Sim().AddRobotServer(ctx, hetznersim.RobotServer{ReportsHostKeys: true})
	if err != nil {
		return Host{}, fmt.Errorf("adding a Robot server: %w", err)
	}
	disks := sshhost.NewMachine("", server.Number, sshhost.Hardware{}).Hardware.Disks
	return Host{Number: server.Number, Name: layout.HostNode(server.Number), Disks: disks}, nil
}

// spareHosts is how many EnsureSpareHosts keeps.
const spareHosts = 2

// EnsureSpareHosts gives the default namespace two HetznerBareMetalHosts to try the bare-metal flavors on.
func (l *Lab) EnsureSpareHosts(ctx context.Context) error {
	for i := range spareHosts {
		object := &infrav1.HetznerBareMetalHost{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("spare-%d", i+1)}}
		err := l.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
		if apierrors.IsNotFound(err) {
			err = l.createHost(ctx, object)
		}
		if err != nil {
			return fmt.Errorf("adding host %s: %w", object.Name, err)
		}
	}
	return nil
}

func (l *Lab) createHost(ctx context.Context, object *infrav1.HetznerBareMetalHost) error {
	host, err := l.AddHost(ctx)
	if err != nil {
		return err
	}
	object.Spec.ServerID, object.Spec.RootDeviceHints = int(host.Number), &infrav1.RootDeviceHints{WWN: host.Disks[0].WWN}
	return l.Client.Create(ctx, object)
}

// robotSSHSecret holds a new key for the provider to reach hosts with.
func robotSSHSecret(namespace string) (*corev1.Secret, error) {
	private, public, err := sshkey.New()
	if err != nil {
		return nil, err
	}
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "robot-ssh"},
		Data: map[string][]byte{
			"sshkey-name": []byte("lab-" + namespace), "ssh-publickey": public, "ssh-privatekey": private,
		},
	}, nil
}
