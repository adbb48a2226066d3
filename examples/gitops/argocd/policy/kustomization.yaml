apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: polexc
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
