# kustomize does not know cert-manager's references, so they are given in full.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: selfsigned
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: webhook
spec:
  secretName: werft-hetzner-webhook-certificate
  issuerRef:
    kind: Issuer
    name: werft-hetzner-system-selfsigned
  subject:
    organizations: [werft-capi]
  dnsNames:
    - werft-hetzner-system-webhook-service.werft-hetzner-system.svc
    - werft-hetzner-system-webhook-service.werft-hetzner-system.svc.cluster.local
