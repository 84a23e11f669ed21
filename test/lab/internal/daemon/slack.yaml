# Gives every provider's manager the patience that a small, busy machine needs. Done to pods at
# admission, so that providers are installed unchanged, and by whoever runs clusterctl.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: werft-lab-slack
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: cluster.x-k8s.io/provider, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: manager
      expression: object.spec.containers[0].name == "manager"
  variables:
    - name: manager
      expression: object.spec.containers[0]
  reinvocationPolicy: Never
  mutations:
    # A rebuilt provider keeps its tag.
    - patchType: JSONPatch
      jsonPatch:
        expression: '[JSONPatch{op: "add", path: "/spec/containers/0/imagePullPolicy", value: "Always"}]'
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(variables.manager.args) && "--leader-elect" in variables.manager.args ? [
            JSONPatch{op: "add", path: "/spec/containers/0/args/-", value: "--leader-elect-lease-duration=60s"},
            JSONPatch{op: "add", path: "/spec/containers/0/args/-", value: "--leader-elect-renew-deadline=50s"}
          ] : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(variables.manager.livenessProbe) ? [
            JSONPatch{op: "add", path: "/spec/containers/0/livenessProbe/timeoutSeconds", value: 10},
            JSONPatch{op: "add", path: "/spec/containers/0/livenessProbe/failureThreshold", value: 12}
          ] : []
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          has(variables.manager.readinessProbe) ? [
            JSONPatch{op: "add", path: "/spec/containers/0/readinessProbe/periodSeconds", value: 2},
            JSONPatch{op: "add", path: "/spec/containers/0/readinessProbe/timeoutSeconds", value: 10},
            JSONPatch{op: "add", path: "/spec/containers/0/readinessProbe/failureThreshold", value: 12}
          ] : []
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: werft-lab-slack
spec:
  policyName: werft-lab-slack
