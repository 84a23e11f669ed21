# An identity that may read metrics and nothing else. The managers make their own serving certificates, so a
# scraper cannot verify who gets its token, and should not send one that is worth more.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: werft-metrics-reader
  namespace: monitoring
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: werft-metrics-reader
  namespace: monitoring
  annotations:
    kubernetes.io/service-account.name: werft-metrics-reader
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: werft-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: werft-metrics-reader
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: werft-metrics-reader
subjects:
  - kind: ServiceAccount
    name: werft-metrics-reader
    namespace: monitoring
