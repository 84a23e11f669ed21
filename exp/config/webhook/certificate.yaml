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
  secretName: werft-mesh-webhook-certificate
  issuerRef:
    kind: Issuer
    name: werft-mesh-system-selfsigned
  subject:
    organizations: [werft-capi]
  dnsNames:
    - werft-mesh-system-webhook-service.werft-mesh-system.svc
    - werft-mesh-system-webhook-service.werft-mesh-system.svc.cluster.local
