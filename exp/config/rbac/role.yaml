---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: manager
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  - persistentvolumeclaims
  - serviceaccounts
  - services
  verbs:
  - create
  - delete
  - get
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - update
  - watch
- apiGroups:
  - addons.cluster.x-k8s.io
  resources:
  - clustermeshes
  - clustermeshnetworkpolicies
  - headscales
  - headscaleusers
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - addons.cluster.x-k8s.io
  resources:
  - clustermeshes/finalizers
  - clustermeshmembers/finalizers
  - headscalepreauthkeys/finalizers
  - headscales/finalizers
  verbs:
  - update
- apiGroups:
  - addons.cluster.x-k8s.io
  resources:
  - clustermeshes/status
  - clustermeshmembers/status
  - clustermeshnetworkpolicies/status
  - headscaleautoapprovers/status
  - headscalepreauthkeys/status
  - headscales/status
  - headscaleusers/status
  verbs:
  - patch
- apiGroups:
  - addons.cluster.x-k8s.io
  resources:
  - clustermeshmembers
  - headscalepreauthkeys
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - addons.cluster.x-k8s.io
  resources:
  - headscaleautoapprovers
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - cluster.x-k8s.io
  resources:
  - clusters
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - rbac.authorization.k8s.io
  resources:
  - rolebindings
  - roles
  verbs:
  - create
  - delete
  - get
  - patch
