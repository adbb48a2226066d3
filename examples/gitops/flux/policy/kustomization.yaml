apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: polexc
resources: [release.yaml]
configMapGenerator:
  - name: image-exceptions
    # kustomize reads only files under this directory, and has no globs. `polexc check` reports a missing one.
    files:
      - polexc.yaml
      - scope.txt
      - exceptions/platform.txt
      - exceptions/shop.txt
    options:
      # polexc watches one name, so a change needs no restart.
      disableNameSuffixHash: true
      # A changed setting reaches the release at once, not after its interval.
      labels: {reconcile.fluxcd.io/watch: Enabled}
