---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: webhook-service
      namespace: system
      path: /add-creation-finalizer
  failurePolicy: Ignore
  name: mesh-finalizer.werft-capi.github.io
  rules:
  - apiGroups:
    - addons.cluster.x-k8s.io
    apiVersions:
    - v1alpha1
    operations:
    - CREATE
    resources:
    - headscales
    - headscaleusers
    - headscalepreauthkeys
    - clustermeshes
    - clustermeshmembers
    - clustermeshnetworkpolicies
  sideEffects: None
