apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "polexc.selectorLabels" . | nindent 6 }}
