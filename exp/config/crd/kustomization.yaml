apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - addons.cluster.x-k8s.io_clustermeshes.yaml
  - addons.cluster.x-k8s.io_clustermeshmembers.yaml
  - addons.cluster.x-k8s.io_clustermeshnetworkpolicies.yaml
  - addons.cluster.x-k8s.io_headscaleautoapprovers.yaml
  - addons.cluster.x-k8s.io_headscalepreauthkeys.yaml
  - addons.cluster.x-k8s.io_headscales.yaml
  - addons.cluster.x-k8s.io_headscaleusers.yaml
