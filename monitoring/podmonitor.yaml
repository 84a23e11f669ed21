apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: werft
spec:
  namespaceSelector:
    matchNames: [werft-kubeadm-system, werft-hetzner-system, werft-mesh-system]
  selector:
    matchLabels:
      control-plane: controller-manager
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      # Otherwise the pod's namespace would replace that of the object which a series is about.
      honorLabels: true
      tlsConfig:
        insecureSkipVerify: true
      authorization:
        credentials:
          name: werft-metrics-reader
          key: token
