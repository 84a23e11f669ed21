apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: fleet
  namespace: argocd
  annotations:
    # Cluster API's webhooks fill in defaults, which a diff on the client would show as drift.
    argocd.argoproj.io/compare-options: ServerSideDiff=true,IncludeMutationWebhook=true
spec:
  project: default
  source:
    repoURL: https://git.example.com/team/fleet.git
    targetRevision: main
    path: .
  destination:
    server: https://kubernetes.default.svc
    namespace: fleet
  syncPolicy:
    automated:
      selfHeal: true
    syncOptions: [ServerSideApply=true]
