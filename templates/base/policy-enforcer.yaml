[[- /* The add-on of the mesh flavor that makes NetworkPolicy take effect. */ -]]

[[- define "policyEnforcer" -]]
# The pod network enforces no NetworkPolicy, so kube-router's firewall is installed beside it.
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: "${CLUSTER_NAME}-policy-enforcer"
spec:
  strategy: Reconcile
  clusterSelector:
    matchLabels:
      werft-capi.github.io/policy-enforcer: "${CLUSTER_NAME}"
  resources:
    - kind: ConfigMap
      name: "${CLUSTER_NAME}-policy-enforcer"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "${CLUSTER_NAME}-policy-enforcer"
data:
  policy-enforcer.yaml: |
    [[- include "policyEnforcerObjects" . | nindent 4 ]]
[[- end ]]

[[- define "policyEnforcerObjects" -]]
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: kube-system
  name: policy-enforcer
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: werft-policy-enforcer
rules:
  # kube-router lists Services and their endpoints even where it only filters.
  - apiGroups: [""]
    resources: [endpoints, namespaces, nodes, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: werft-policy-enforcer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: werft-policy-enforcer
subjects:
  - kind: ServiceAccount
    namespace: kube-system
    name: policy-enforcer
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: policy-enforcer
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-enforcer
  template:
    metadata:
      labels:
        app.kubernetes.io/name: policy-enforcer
    spec:
      serviceAccountName: policy-enforcer
      imagePullSecrets:
        - name: "[[ var "WERFT_IMAGE_PULL_SECRET" ]]"
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: kube-router
          image: "[[ var "POLICY_ENFORCER_IMAGE" ]]"
          args:
            - --run-firewall=true
            - --run-router=false
            - --run-service-proxy=false
            - --enable-cni=false
            - --service-cluster-ip-range=[[ var "SERVICE_CIDR" ]]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
          livenessProbe:
            httpGet:
              host: 127.0.0.1
              port: 20244
              path: /healthz
            periodSeconds: 30
            timeoutSeconds: 10
          # The root file system stays writable: the image links iptables to the backend that the kubelet uses.
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN, NET_RAW]
          volumeMounts:
            - name: xtables-lock
              mountPath: /run/xtables.lock
      volumes:
        - name: xtables-lock
          hostPath:
            path: /run/xtables.lock
            type: FileOrCreate
[[- end ]]
