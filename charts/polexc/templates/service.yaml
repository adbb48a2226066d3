apiVersion: v1
kind: Service
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "polexc.selectorLabels" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
