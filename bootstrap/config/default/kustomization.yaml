apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: werft-kubeadm-system
# clusterctl deletes a cluster-wide object only if its name starts with the namespace.
namePrefix: werft-kubeadm-system-

labels:
  - includeSelectors: true
    pairs:
      cluster.x-k8s.io/provider: bootstrap-werft-kubeadm

resources:
  - ../crd
  - ../manager
  - ../rbac
  - ../webhook

patches:
  - target:
      kind: (Mutating|Validating)WebhookConfiguration|CustomResourceDefinition
    patch: |
      kind: any
      metadata:
        name: any
        annotations:
          cert-manager.io/inject-ca-from: werft-kubeadm-system/werft-kubeadm-system-webhook
