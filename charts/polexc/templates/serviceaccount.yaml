apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
