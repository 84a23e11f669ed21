apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: werft-mesh-system
# clusterctl deletes a cluster-wide object only if its name starts with the namespace.
namePrefix: werft-mesh-system-

labels:
  - includeSelectors: true
    pairs:
      cluster.x-k8s.io/provider: addon-werft-mesh

resources:
  - ../crd
  - ../manager
  - ../rbac
  - ../webhook

patches:
  - target:
      kind: MutatingWebhookConfiguration
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: werft-mesh-system/werft-mesh-system-webhook
