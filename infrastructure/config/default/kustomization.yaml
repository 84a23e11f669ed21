apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: werft-hetzner-system
# clusterctl deletes a cluster-wide object only if its name starts with the namespace.
namePrefix: werft-hetzner-system-

labels:
  - includeSelectors: true
    pairs:
      cluster.x-k8s.io/provider: infrastructure-werft-hetzner

resources:
  - ../crd
  - ../manager
  - ../rbac
  - ../webhook

patches:
  - target:
      kind: (Mutating|Validating)WebhookConfiguration
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: werft-hetzner-system/werft-hetzner-system-webhook
