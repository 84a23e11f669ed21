# Argo CD's health checks for Werft's kinds:
#
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file health.yaml
data:
  resource.customizations.health.infrastructure.cluster.x-k8s.io_HetznerCluster: &check |
    -- The reasons that last until a person acts. Any other is progress.
    local stuck = {}
    for _, reason in ipairs({
      -- Credentials and configuration
      "SecretInvalid", "TokenRejected", "Forbidden", "WrongProject", "RobotLoginRejected", "InvalidConfiguration",
      "InvalidAnnotation",
      -- Hetzner Cloud
      "OwnershipConflict", "QuotaExceeded", "ServerTypeNotFound", "ServerTypeUnavailable", "ImageNotFound",
      "ImageAmbiguous", "SSHKeyNotFound", "NameTaken", "UserDataTooLarge", "NetworkNotFound", "LoadBalancerNotFound",
      "FirewallNotFound", "NetworkMismatch", "PodCIDRInvalid", "RouteConflict", "PortTaken", "NetworkFull",
      "PlacementGroupFull", "PlacementGroupNotFound", "ServerNotFound",
      -- Bare metal
      "HostNotFound", "RootDeviceHintsUnmet", "DuplicateServer", "NeedsReview", "RecordDamaged", "OtherSystemFound",
      "DiskUnhealthy", "PreProvisionFailed", "WipeFailed", "InstallFailed", "CloudInitFailed", "RebootFailed",
      "RescueLost", "DeadlineExceeded", "PermanentError", "DataDiskAtRisk",
      -- Mesh
      "APIKeyRefused", "InvalidConfig", "UpgradeRefused", "PolicyRejected", "ForeignPolicy", "PolicyModeUnsupported",
      "KeyExpired", "InvalidSelector", "InvalidCIDR", "ReservedRange", "OverlappingCIDR", "InAnotherMesh",
      "NetworkPolicyRefused", "TooManyPeers",
    }) do
      stuck[reason] = true
    end

    local status = obj.status or {}
    local ready
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Paused" and condition.status == "True" then
        return {status = "Suspended", message = "Paused"}
      elseif condition.type == "Ready" then
        ready = condition
      end
    end

    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the manager to see this generation"}
    end
    local health = {status = "Progressing", message = ready.reason}
    if ready.message ~= nil and ready.message ~= "" then
      health.message = ready.reason .. ": " .. ready.message
    end
    if ready.status == "True" then
      health.status = "Healthy"
    elseif ready.reason == "Maintenance" then
      health.status = "Suspended"
    elseif stuck[ready.reason] then
      health.status = "Degraded"
    end
    return health
  resource.customizations.health.infrastructure.cluster.x-k8s.io_HCloudMachine: *check
  resource.customizations.health.infrastructure.cluster.x-k8s.io_HetznerBareMetalHost: *check
  resource.customizations.health.infrastructure.cluster.x-k8s.io_HetznerBareMetalMachine: *check
  resource.customizations.health.addons.cluster.x-k8s.io_ClusterMesh: *check
  resource.customizations.health.addons.cluster.x-k8s.io_ClusterMeshMember: *check
  resource.customizations.health.addons.cluster.x-k8s.io_ClusterMeshNetworkPolicy: *check
  resource.customizations.health.addons.cluster.x-k8s.io_Headscale: *check
  resource.customizations.health.addons.cluster.x-k8s.io_HeadscaleAutoApprover: *check
  resource.customizations.health.addons.cluster.x-k8s.io_HeadscalePreAuthKey: *check
  resource.customizations.health.addons.cluster.x-k8s.io_HeadscaleUser: *check
