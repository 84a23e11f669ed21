apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - infrastructure.cluster.x-k8s.io_hcloudmachines.yaml
  - infrastructure.cluster.x-k8s.io_hcloudmachinetemplates.yaml
  - infrastructure.cluster.x-k8s.io_hcloudremediations.yaml
  - infrastructure.cluster.x-k8s.io_hcloudremediationtemplates.yaml
  - infrastructure.cluster.x-k8s.io_hetznerbaremetalhosts.yaml
  - infrastructure.cluster.x-k8s.io_hetznerbaremetalmachines.yaml
  - infrastructure.cluster.x-k8s.io_hetznerbaremetalmachinetemplates.yaml
  - infrastructure.cluster.x-k8s.io_hetznerbaremetalremediations.yaml
  - infrastructure.cluster.x-k8s.io_hetznerbaremetalremediationtemplates.yaml
  - infrastructure.cluster.x-k8s.io_hetznerclusters.yaml
  - infrastructure.cluster.x-k8s.io_hetznerclustertemplates.yaml
