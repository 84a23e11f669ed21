# For Cluster API's Tiltfile: add this checkout to provider_repos, and these names to enable_providers.
- name: werft-hetzner
  config:
    label: werft-hetzner
    image: werft.invalid/werft-hetzner
    context: infrastructure
    live_reload_deps: [main.go, api, internal, ../internal, ../go.mod, ../go.sum]
- name: werft-kubeadm
  config:
    label: werft-kubeadm
    image: werft.invalid/werft-kubeadm
    context: bootstrap
    live_reload_deps: [main.go, internal, ../internal, ../go.mod, ../go.sum]
- name: werft-mesh
  config:
    label: werft-mesh
    image: werft.invalid/werft-mesh
    context: exp
    live_reload_deps: [main.go, api, internal, ../internal, ../go.mod, ../go.sum]
