{{/*
A role and, given an account, its binding: (dict "root" $ "suffix" "" "namespace" "" "account" "" "rules" "YAML").
With no namespace they are cluster-wide.
*/}}
{{- define "polexc.roleWithBinding" -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := print (include "polexc.name" .root) (default "" .suffix) }}
{{- range $object := ternary (list $kind) (list $kind (print $kind "Binding")) (empty .account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $object }}
metadata:
  name: {{ $name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "polexc.labels" $.root | nindent 4 }}
{{- if eq $object $kind }}
rules:
  {{- trim $.rules | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $.account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end }}
{{- end }}
