apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: shop
  namespace: flux-system
spec:
  interval: 10m
  retryInterval: 1m
  # The ledger is applied before a workload that was merged with its line.
  dependsOn: [{name: polexc}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./apps/shop
  prune: true
