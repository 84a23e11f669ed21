# In every member of the mesh, only the pods with app=web, of any member, may reach the port "http" of those with app=api.
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: ClusterMeshNetworkPolicy
metadata:
  name: api
spec:
  meshRef:
    name: mesh
  targetNamespace: shop
  peerClusters: ["*"]
  policy:
    podSelector:
      matchLabels:
        app: api
    ingress:
      - from:
          - podSelector:
              matchLabels:
                app: web
        ports:
          - port: http
