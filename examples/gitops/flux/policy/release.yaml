apiVersion: v1
kind: Namespace
metadata:
  name: polexc
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: polexc
spec:
  interval: 1h
  url: oci://registry.example/polexc/charts/polexc
  ref: {tag: 0.3.0}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: polexc
spec:
  interval: 10m
  chartRef: {kind: OCIRepository, name: polexc}
  valuesFrom:
    - {kind: ConfigMap, name: image-exceptions, valuesKey: polexc.yaml}
  values:
    existingConfigMap: image-exceptions
