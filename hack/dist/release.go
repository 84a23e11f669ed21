package dist

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

// What a release's folder holds.
const (
	// ClusterctlConfig is the file to give to `clusterctl --config`.
	ClusterctlConfig = "clusterctl.yaml"

	indexFile     = "release.json"
	imagesDir     = "images"
	repositoryDir = "repository"
	binDir        = "bin"
)

// Release lists what Build wrote. Its paths are relative to Dir.
type Release struct {
	Dir       string     `json:"-"`
	Providers []Provider `json:"providers"`
}

// Provider is one provider of a release.
type Provider struct {
	// Name is what clusterctl's flags take, such as werft-hetzner.
	Name string `json:"name"`
	// Label is the name in repositories and on objects, such as infrastructure-werft-hetzner.
	Label string `json:"label"`
	// Type is clusterctl's, such as InfrastructureProvider.
	Type    string `json:"type"`
	Version string `json:"version"`
	// Components is the manifest that installs the provider. Metadata and templates lie beside it.
	Components string  `json:"components"`
	Images     []Image `json:"images"`
}

// Image is an archive of one image for one architecture.
type Image struct {
	Reference string `json:"reference"`
	Arch      string `json:"arch"`
	Archive   string `json:"archive"`
	// Digest is that of the archive's manifest. It changes only when the image does.
	Digest string `json:"digest"`
}

// Load reads the release that Build left in dir.
func Load(dir string) (*Release, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	index, err := os.ReadFile(filepath.Join(dir, indexFile))
	if err != nil {
		return nil, fmt.Errorf("reading the release (`make dist` writes it): %w", err)
	}
	release := &Release{Dir: dir}
	if err := json.Unmarshal(index, release); err != nil {
		return nil, fmt.Errorf("reading %s: %w", filepath.Join(dir, indexFile), err)
	}
	return release, nil
}

// describe writes the index and clusterctl's configuration into dir.
func (r *Release) describe(dir string) error {
	index, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := writeFile(filepath.Join(dir, indexFile), append(index, '\n')); err != nil {
		return err
	}
	config, err := r.renderClusterctlConfig()
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(dir, ClusterctlConfig), config)
}

func (r *Release) renderClusterctlConfig() ([]byte, error) {
	type entry struct {
		Name string `json:"name"`
		Type string `json:"type"`
		URL  string `json:"url"`
	}
	var config struct {
		Providers []entry `json:"providers"`
	}
	// clusterctl takes absolute paths only. It expands variables in them, then reads them as URLs.
	base := strings.ReplaceAll((&url.URL{Path: r.Dir}).EscapedPath(), "$", "%24")
	for _, p := range r.Providers {
		location := path.Join(repositoryDir, p.Label, "latest", path.Base(p.Components))
		config.Providers = append(config.Providers, entry{p.Name, p.Type, fmt.Sprintf("${WERFT_DIST:=%s}/%s", base, location)})
	}
	body, err := yaml.Marshal(config)
	if err != nil {
		return nil, err
	}
	return append([]byte("# If you move this folder, set WERFT_DIST to its new absolute path.\n"), body...), nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o644)
}
