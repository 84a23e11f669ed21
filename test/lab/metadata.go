package lab

import (
	"context"

	"github.com/werft-capi/werft/test/lab/internal/control"
	"github.com/werft-capi/werft/test/lab/internal/layout"
	"github.com/werft-capi/werft/test/lab/internal/metadata"
)

// The lab's mock of Hetzner's metadata service answers cloud servers on port 80.
const (
	// MetadataIPv4 is its IPv4 address.
	MetadataIPv4 = layout.MetadataIPv4
	// MetadataIPv6 is link-local, as Hetzner's is, so a client has to name the interface.
	MetadataIPv6 = layout.MetadataIPv6

	// MetadataPath serves a server's metadata, and has sub-paths such as instance-id.
	MetadataPath = metadata.Path
	// UserDataPath serves a server's user data.
	UserDataPath = metadata.UserDataPath
)

// UserDataServed tells how often the mock of the metadata service has served a server's user data.
func (l *Lab) UserDataServed(ctx context.Context, serverID int64) (int, error) {
	return control.UserDataServed.Do(ctx, serverID)
}
