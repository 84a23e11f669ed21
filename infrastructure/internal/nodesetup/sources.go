package nodesetup

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/werft-capi/werft/infrastructure/api/v1beta1"
	"github.com/werft-capi/werft/infrastructure/internal/credentials"
)

const (
	defaultKubernetesURL     = "https://dl.k8s.io"
	defaultCNIPluginsURL     = "https://github.com/containernetworking/plugins/releases/download"
	defaultCNIPluginsVersion = "v1.8.0"
)

// sources are where a node gets programs and images.
type sources struct {
	Kubernetes source `json:"kubernetes"`
	// CNIPlugins is nil if they are to come from the distribution's package.
	CNIPlugins        *source  `json:"cniPlugins"`
	CNIPluginsVersion string   `json:"cniPluginsVersion"`
	Mirrors           []mirror `json:"mirrors"`
}

// source is a server. Its URL has no credentials and no trailing slash.
type source struct {
	URL      string `json:"url"`
	Host     string `json:"host"`
	Username string `json:"username"`
	Password string `json:"password"`
	CA       string `json:"ca"`
}

type mirror struct {
	source
	Registry string `json:"-"`
	// OverridePath keeps containerd from appending /v2 to the URL.
	OverridePath bool `json:"-"`
}

// readSources fills in defaults and credentials. hasIPv4 says whether the node reaches the internet over IPv4.
func readSources(ctx context.Context, secrets *credentials.Store, hetzner *infrav1.HetznerCluster, hasIPv4 bool) (s sources, err error) {
	read := func(field string, address infrav1.BaseURL, secretName string) (source, error) {
		return readSource(ctx, secrets, "the HetznerCluster's spec.nodeSetup."+field, address, client.ObjectKey{Namespace: hetzner.Namespace, Name: secretName})
	}
	downloads := hetzner.Spec.NodeSetup.Downloads
	if s.Kubernetes, err = read("downloads.kubernetes", cmp.Or(downloads.Kubernetes.URL, defaultKubernetesURL), downloads.Kubernetes.SecretName); err != nil {
		return s, err
	}
	plugins, err := read("downloads.cniPlugins", cmp.Or(downloads.CNIPlugins.URL, defaultCNIPluginsURL), downloads.CNIPlugins.SecretName)
	if err != nil {
		return s, err
	}
	if hasIPv4 || plugins.Host != "github.com" { // GitHub has no IPv6.
		s.CNIPlugins = &plugins
	}
	s.CNIPluginsVersion, s.Mirrors = cmp.Or(downloads.CNIPlugins.Version, defaultCNIPluginsVersion), []mirror{}

	for i, spec := range hetzner.Spec.NodeSetup.RegistryMirrors {
		server, err := read(fmt.Sprintf("registryMirrors[%d]", i), spec.URL, spec.SecretName)
		if err != nil {
			return s, err
		}
		otherLogin := func(m mirror) bool {
			return m.Host == server.Host && m.Username != "" && server.Username != "" && (m.Username != server.Username || m.Password != server.Password)
		}
		if slices.ContainsFunc(s.Mirrors, otherLogin) {
			return s, invalid("containerd takes one login for each host, and the HetznerCluster's spec.nodeSetup.registryMirrors has two for %s: name the same Secret in both", server.Host)
		}
		s.Mirrors = append(s.Mirrors, mirror{source: server, Registry: registryName(spec.Registry), OverridePath: slices.Contains(strings.Split(server.URL, "/")[3:], "v2")})
	}
	return s, nil
}

// registryName returns the name by which containerd looks up a registry's mirrors.
func registryName(host string) string {
	if host = strings.ToLower(host); host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

// readSource takes the credentials from the Secret, if that has a name, and otherwise from the address.
func readSource(ctx context.Context, secrets *credentials.Store, field string, address infrav1.BaseURL, key client.ObjectKey) (source, error) {
	parsed, err := url.Parse(strings.TrimRight(string(address), "/"))
	if err != nil || parsed.Host == "" {
		return source{}, invalid("%s.url has no host: give an address such as https://mirror.example.com", field)
	}
	s := source{Host: strings.ToLower(parsed.Host), Username: parsed.User.Username()}
	s.Password, _ = parsed.User.Password()
	parsed.User, parsed.Host = nil, s.Host
	s.URL = parsed.String()
	if key.Name == "" {
		return s, nil
	}
	access, err := secrets.ServerAccess(ctx, key, field+".secretName")
	s.Username, s.Password, s.CA = cmp.Or(access.Username, s.Username), cmp.Or(access.Password, s.Password), access.CA
	return s, err
}
