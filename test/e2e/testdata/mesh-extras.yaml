# One object of each kind of werft-mesh that exp/examples/mesh.yaml lacks.
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HeadscaleUser
metadata:
  name: alice
spec:
  headscaleRef:
    name: headscale
  username: alice
---
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HeadscalePreAuthKey
metadata:
  name: router
spec:
  headscaleRef:
    name: headscale
  tags: ["tag:router"]
  expiration: 24h
---
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: HeadscaleAutoApprover
metadata:
  name: office
spec:
  headscaleRef:
    name: headscale
  routes:
    - cidr: 192.168.0.0/16
      tags: ["tag:router"]
---
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: ClusterMeshNetworkPolicy
metadata:
  name: api
spec:
  meshRef:
    name: mesh
  targetNamespace: default
  peerClusters: ["*"]
  policy:
    podSelector:
      matchLabels:
        app: api
    ingress:
      - from:
          - podSelector:
              matchLabels:
                app: probe
