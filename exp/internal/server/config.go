// Package server renders the objects that run a Headscale.
package server

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	meshv1 "github.com/werft-capi/werft/exp/api/v1alpha1"
	"github.com/werft-capi/werft/internal/reconcile"
)

// The pod's layout.
const (
	configDir  = "/etc/headscale"
	configFile = "config.yaml"
	tlsDir     = "/etc/headscale-tls"
	dataDir    = "/var/lib/headscale"
	socketDir  = "/var/run/headscale"
	socketPath = socketDir + "/headscale.sock"
	listenPort = 8080
)

// settings are keys of Headscale's configuration, written with dots. Their values are whatever YAML allows.
type settings map[string]any

// defaults make a server that calls nobody. spec.server.config may change them.
var defaults = settings{
	"disable_check_updates":   true,
	"dns.magic_dns":           false,
	"dns.override_local_dns":  false,
	"logtail.enabled":         false,
	"grpc_listen_addr":        "127.0.0.1:50443",
	"metrics_listen_addr":     "127.0.0.1:9090",
	"derp.server.region_id":   999,
	"derp.server.region_code": "headscale",
	"derp.server.region_name": "Headscale",
}

// fixed are the settings that follow from the spec or from the pod's layout.
func fixed(h *meshv1.Headscale) settings {
	derp := h.Spec.Server.DERP
	s := settings{
		"server_url":                   strings.TrimSuffix(string(h.Spec.URL), "/"),
		"listen_addr":                  fmt.Sprintf(":%d", listenPort),
		"tls_cert_path":                "",
		"tls_key_path":                 "",
		"tls_letsencrypt_hostname":     "",
		"unix_socket":                  socketPath,
		"noise.private_key_path":       dataDir + "/noise_private.key",
		"database.type":                "sqlite",
		"database.sqlite.path":         dataDir + "/db.sqlite",
		"policy.mode":                  "database",
		"prefixes.v4":                  "100.64.0.0/10",
		"prefixes.v6":                  "fd7a:115c:a1e0::/48",
		"derp.urls":                    append([]string{}, derp.URLs...),
		"derp.auto_update_enabled":     len(derp.URLs) > 0,
		"derp.server.enabled":          *derp.Embedded,
		"derp.server.stun_listen_addr": fmt.Sprintf(":%d", derp.STUNPort),
		"derp.server.private_key_path": dataDir + "/derp_server_private.key",
	}
	if h.Spec.Server.TLSSecretRef != nil {
		s["tls_cert_path"], s["tls_key_path"] = tlsDir+"/tls.crt", tlsDir+"/tls.key"
	}
	return s
}

// renderConfig returns config.yaml.
func renderConfig(h *meshv1.Headscale) (string, error) {
	var config settings
	if raw := h.Spec.Server.Config; raw != nil {
		if err := json.Unmarshal(raw.Raw, &config); err != nil {
			return "", reconcile.Waitf(meshv1.InvalidConfigReason, "spec.server.config must be a map of Headscale's settings")
		}
	}
	if config == nil {
		config = settings{}
	}
	ours := fixed(h)
	for _, path := range slices.Sorted(maps.Keys(ours)) {
		if config.sets(path) {
			return "", reconcile.Waitf(meshv1.InvalidConfigReason,
				"spec.server.config sets %s, which follows from the other fields or from the pod's layout: remove it", path)
		}
	}
	for path, value := range defaults {
		if !config.sets(path) {
			ours[path] = value
		}
	}
	for path, value := range ours {
		config.set(path, value)
	}
	text, err := yaml.Marshal(config)
	return string(text), err
}

// sets reports whether s gives path a value, or puts something that is no map in its way.
// Like Headscale, it ignores case and takes a dot in a key as a step down.
func (s settings) sets(path string) bool {
	for key, value := range s {
		key = strings.ToLower(key)
		if rest, below := strings.CutPrefix(path, key+"."); below {
			if inner, isMap := value.(map[string]any); !isMap || settings(inner).sets(rest) {
				return true
			}
		} else if key == path {
			return true
		}
	}
	return false
}

func (s settings) set(path string, value any) {
	first, rest, nested := strings.Cut(path, ".")
	if !nested {
		s[first] = value
		return
	}
	for key := range s {
		if strings.EqualFold(key, first) {
			first = key
		}
	}
	inner, ok := s[first].(map[string]any)
	if !ok {
		inner = map[string]any{}
		s[first] = inner
	}
	settings(inner).set(rest, value)
}
