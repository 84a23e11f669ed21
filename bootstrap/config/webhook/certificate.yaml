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
  secretName: werft-kubeadm-webhook-certificate
  issuerRef:
    kind: Issuer
    name: werft-kubeadm-system-selfsigned
  subject:
    organizations: [werft-capi]
  dnsNames:
    - werft-kubeadm-system-webhook-service.werft-kubeadm-system.svc
    - werft-kubeadm-system-webhook-service.werft-kubeadm-system.svc.cluster.local
