apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: polexc
  namespace: argocd
spec:
  project: default
  destination: {name: in-cluster, namespace: polexc}
  sources:
    - repoURL: registry.example/polexc/charts
      chart: polexc
      targetRevision: 0.3.0
      helm:
        valueFiles: [$gitops/policy/polexc.yaml]
        valuesObject:
          existingConfigMap: image-exceptions
    # Generates that ConfigMap.
    - repoURL: https://git.example/platform/gitops
      targetRevision: main
      path: policy
      ref: gitops
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # Client-side apply limits the ledger to 256 KiB.
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
