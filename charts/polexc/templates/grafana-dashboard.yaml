{{- if .Values.monitoring.grafanaDashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "polexc.metadata" (list . "-grafana") | nindent 2 }}
    {{- with .Values.monitoring.grafanaDashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  polexc.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
