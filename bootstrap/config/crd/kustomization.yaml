apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

labels:
  - pairs:
      cluster.x-k8s.io/v1beta1: v1beta1
      cluster.x-k8s.io/v1beta2: v1beta2

resources:
  - bases/bootstrap.cluster.x-k8s.io_kubeadmconfigs.yaml
  - bases/bootstrap.cluster.x-k8s.io_kubeadmconfigtemplates.yaml

patches:
  - target:
      kind: CustomResourceDefinition
    patch: |
      - op: add
        path: /spec/conversion
        value:
          strategy: Webhook
          webhook:
            conversionReviewVersions: [v1]
            clientConfig:
              service:
                namespace: werft-kubeadm-system
                name: werft-kubeadm-system-webhook-service
                path: /convert
