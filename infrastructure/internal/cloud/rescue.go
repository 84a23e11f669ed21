package cloud

import (
	"context"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// EnableRescue makes a server's next boot, within an hour, one into a rescue system that lets a key in.
func (p *Project) EnableRescue(ctx context.Context, server *Server, sshKeyID int64) error {
	return p.power(ctx, server, "activating the rescue system of", func(ctx context.Context, s *hcloud.Server) (*hcloud.Action, *hcloud.Response, error) {
		options := hcloud.ServerEnableRescueOpts{Type: hcloud.ServerRescueTypeLinux64, SSHKeys: []*hcloud.SSHKey{{ID: sshKeyID}}}
		result, response, err := p.api.Server.EnableRescue(ctx, s, options)
		return result.Action, response, err
	})
}
