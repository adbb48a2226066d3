{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $serviceAccount := print (include "polexc.name" .) "-metrics" -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "polexc.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .Values.monitoring.serviceMonitor.interval | quote }}
      # Keeps each series' own namespace label, in place of polexc's.
      honorLabels: true
      authorization:
        credentials: {name: {{ $serviceAccount }}, key: token}
      tlsConfig:
        serverName: {{ include "polexc.serviceHost" . }}
        ca:
          {{- if ne .Values.tls.mode "secret" }}
          secret: {name: {{ include "polexc.tlsSecretName" . | quote }}, key: ca.crt}
          {{- else }}
          configMap: {name: {{ $serviceAccount }}, key: ca.crt}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "polexc.metadata" (list . "-metrics") | nindent 2 }}
data:
  ca.crt: {{ quote .Values.tls.caBundle }}
          {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "polexc.metadata" (list . "-metrics") | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  {{- include "polexc.metadata" (list . "-metrics") | nindent 2 }}
  annotations:
    kubernetes.io/service-account.name: {{ $serviceAccount }}
{{- include "polexc.roleWithBinding" (dict "root" . "suffix" "-metrics" "account" $serviceAccount "rules" "- {nonResourceURLs: [/metrics], verbs: [get]}") }}
{{- end }}
