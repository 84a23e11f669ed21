apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

namespace: monitoring

resources:
  - reader.yaml
  - podmonitor.yaml
  - alerts.yaml

configMapGenerator:
  - name: werft-dashboard
    files: [werft.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
