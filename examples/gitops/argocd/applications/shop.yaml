apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: shop
  namespace: argocd
spec:
  project: default
  destination: {name: in-cluster, namespace: shop}
  source:
    repoURL: https://git.example/platform/gitops
    targetRevision: main
    path: apps/shop
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # A workload can be synced before the ledger line that was merged with it.
    retry:
      limit: 20
      refresh: true
      backoff: {duration: 5s, factor: 2, maxDuration: 1m}
