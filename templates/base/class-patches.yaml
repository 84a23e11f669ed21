[[- /* The ClusterClass's patches. Cluster API evaluates what stands in {{ }}, for each Cluster. */ -]]

[[- define "classPatches" -]]
- name: cluster
  definitions:
    - [[ include "selectCluster" . | nindent 6 | trim ]]
      jsonPatches:
        - op: replace
          path: /spec/template/spec/hetznerSecretRef/name
          valueFrom: {variable: hetznerSecretName}
        - op: replace
          path: /spec/template/spec/sshKeys/hcloud
          valueFrom:
            template: |
              {{- range .sshKeyNames }}
              - name: {{ toJson . }}
              {{- end }}
        - op: replace
          path: /spec/template/spec/controlPlaneRegions
          valueFrom: {variable: regions}
        - op: replace
          path: /spec/template/spec/controlPlaneLoadBalancer/region
          valueFrom: {variable: "regions[0]"}
        - op: replace
          path: /spec/template/spec/hcloudNetwork/networkZone
          valueFrom: {variable: network.zone}
        - op: replace
          path: /spec/template/spec/hcloudNetwork/cidrBlock
          valueFrom: {variable: network.cidrBlock}
        - op: replace
          path: /spec/template/spec/hcloudNetwork/subnetCidrBlock
          valueFrom: {variable: network.subnetCidrBlock}
- name: ssh
  enabledIf: "{{ not (empty .sshAllowedCIDRs) }}"
  definitions:
    - [[ include "selectCluster" . | nindent 6 | trim ]]
      jsonPatches:
        - op: add
          path: /spec/template/spec/hcloudFirewalls/-
          valueFrom:
            template: |
              name: ssh
              role: All
              rules:
                - description: SSH
                  direction: in
                  protocol: tcp
                  port: "22"
                  sourceIPs: {{ toJson .sshAllowedCIDRs }}
- name: labels
  enabledIf: "{{ not (empty .hcloudLabels) }}"
  definitions:
    - [[ include "selectCluster" . | nindent 6 | trim ]]
      jsonPatches:
        - op: add
          path: /spec/template/spec/hcloudLabels
          valueFrom: {variable: hcloudLabels}
[[ include "machinePatches" "controlPlaneMachine" ]]
[[ include "machinePatches" "workerMachine" ]]
- name: nodeSettings
  definitions:
    - selector:
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources:
          controlPlane: true
      jsonPatches:
        [[- include "addSettings" "/spec/template/spec/kubeadmConfigSpec/files/-" | nindent 8 ]]
    - selector:
        apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
        kind: KubeadmConfigTemplate
        matchResources:
          machineDeploymentClass:
            names: [default-worker]
      jsonPatches:
        [[- include "addSettings" "/spec/template/spec/files/-" | nindent 8 ]]
[[- end ]]

[[- define "selectCluster" -]]
selector:
  apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: HetznerClusterTemplate
  matchResources:
    infrastructureCluster: true
[[- end ]]

[[- /* This and the next take the name of the role's variable. */ -]]
[[- define "selectMachine" -]]
selector:
  apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
  kind: HCloudMachineTemplate
  matchResources:
    [[- if eq . "controlPlaneMachine" ]]
    controlPlane: true
    [[- else ]]
    machineDeploymentClass:
      names: [default-worker]
    [[- end ]]
[[- end ]]

[[- define "machinePatches" -]]
- name: [[ . ]]
  definitions:
    - [[ include "selectMachine" . | nindent 6 | trim ]]
      jsonPatches:
        - op: replace
          path: /spec/template/spec/type
          valueFrom: {variable: [[ . ]].type}
        - op: replace
          path: /spec/template/spec/imageName
          valueFrom: {variable: [[ . ]].imageName}
- name: [[ . ]]Fallbacks
  enabledIf: "{{ not (empty .[[ . ]].fallbackTypes) }}"
  definitions:
    - [[ include "selectMachine" . | nindent 6 | trim ]]
      jsonPatches:
        - op: add
          path: /spec/template/spec/fallbackTypes
          valueFrom: {variable: [[ . ]].fallbackTypes}
[[- end ]]

[[- /* Takes the path to add at. */ -]]
[[- define "addSettings" -]]
- op: add
  path: [[ . ]]
  valueFrom:
    template: |
      path: /etc/werft/settings.env
      content: |
        NETWORK_CIDR='{{ .network.cidrBlock }}'
        POD_CIDR='{{ index .builtin.cluster.network.pods 0 }}'
        KUBERNETES_DOWNLOAD_URL='{{ .downloads.kubernetesURL }}'
        CNI_PLUGINS_DOWNLOAD_URL='{{ .downloads.cniPluginsURL }}'
        CNI_PLUGINS_VERSION='{{ .downloads.cniPluginsVersion }}'
[[- end ]]
