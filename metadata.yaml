# The release series of all three providers, and the Cluster API contract of each.
# Add one when a version in clusterctl-settings.json gets a new major or minor number.
# `make dist` gives each provider the series up to its own.
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
  - major: 0
    minor: 1
    contract: v1beta2
  - major: 0
    minor: 2
    contract: v1beta2
