package hcloud

import (
	"context"

	hcloudgo "github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// EnableRescue makes a server's next boot, within an hour, one into a rescue system that lets a key in.
func (p *Project) EnableRescue(ctx context.Context, server *Server, sshKeyID int64) error {
	return p.power(ctx, server, "activating the rescue system of", func(ctx context.Context, s *hcloudgo.Server) (*hcloudgo.Action, *hcloudgo.Response, error) {
		options := hcloudgo.ServerEnableRescueOpts{Type: hcloudgo.ServerRescueTypeLinux64, SSHKeys: []*hcloudgo.SSHKey{{ID: sshKeyID}}}
		result, response, err := p.api.Server.EnableRescue(ctx, s, options)
		return result.Action, response, err
	})
}
