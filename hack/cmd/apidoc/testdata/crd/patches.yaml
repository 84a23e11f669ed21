apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: boats.example.com, labels: {patched: "true"}}
---
- {op: remove, path: /status}
