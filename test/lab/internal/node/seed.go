// Package node runs a machine in Linux namespaces: systemd on an overlay of the node image.
package node

import (
	"bytes"
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

// Seed is what a cloud server's metadata service would tell cloud-init.
type Seed struct {
	InstanceID string
	Hostname   string
	PublicKeys []string
	UserData   string
}

// Write puts the seed where the NoCloud datasource looks for it, below a root folder.
func (s Seed) Write(root string) error {
	// These are the keys of cloud-init's Hetzner datasource. One more would let a template work
	// here and fail at Hetzner.
	metadata, err := yaml.Marshal(struct {
		InstanceID    string   `json:"instance-id"`
		Hostname      string   `json:"local-hostname"`
		PublicKeys    []string `json:"public-keys"`
		NetworkConfig struct{} `json:"network-config"`
	}{InstanceID: s.InstanceID, Hostname: s.Hostname, PublicKeys: append([]string{}, s.PublicKeys...)})
	if err != nil {
		return err
	}
	dir := filepath.Join(root, "var/lib/cloud/seed/nocloud")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "meta-data"), metadata, 0o600),
		os.WriteFile(filepath.Join(dir, "user-data"), decodeUserData([]byte(s.UserData)), 0o600),
	)
}

// decodeUserData undoes base64 where the Hetzner datasource would. That refuses line breaks, which
// Go's decoder skips.
func decodeUserData(data []byte) []byte {
	decoded, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil || bytes.ContainsAny(data, "\r\n") {
		return data
	}
	return decoded
}
