# A Headscale, and a mesh of the Clusters that are labelled werft-capi.github.io/mesh=<its name>.
#
#   HEADSCALE_URL=https://headscale.example.com clusterctl generate yaml --from exp/examples/mesh.yaml | kubectl apply -f -
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: Headscale
metadata:
  name: headscale
spec:
  url: "${HEADSCALE_URL}"
  server:
    version: "${HEADSCALE_VERSION:=v0.29.2}"
    tlsSecretRef:
      name: headscale-tls
    service:
      type: "${HEADSCALE_SERVICE_TYPE:=LoadBalancer}"
      exposeSTUN: ${HEADSCALE_EXPOSE_STUN:=true}
    derp:
      stunPort: ${HEADSCALE_STUN_PORT:=3478}
---
apiVersion: addons.cluster.x-k8s.io/v1alpha1
kind: ClusterMesh
metadata:
  name: "${MESH_NAME:=mesh}"
spec:
  headscaleRef:
    name: headscale
  clusterSelector:
    matchLabels:
      werft-capi.github.io/mesh: "${MESH_NAME:=mesh}"
