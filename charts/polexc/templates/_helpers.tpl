{{- define "polexc.name" -}}
{{- ternary .Release.Name (printf "%s-polexc" .Release.Name) (contains "polexc" .Release.Name) | trunc 55 | trimSuffix "-" -}}
{{- end }}

{{- define "polexc.selectorLabels" -}}
app.kubernetes.io/name: polexc
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "polexc.labels" -}}
{{ include "polexc.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object: (list $ "name suffix"). */}}
{{- define "polexc.metadata" -}}
{{- $ := first . -}}
name: {{ include "polexc.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "polexc.labels" $ | nindent 2 }}
{{- end }}

{{/* The name differs with labelsOnly, because the old replicas would deny a ConfigMap without a ledger. */}}
{{- define "polexc.configMapName" -}}
{{- .Values.existingConfigMap | default (printf "%s-%s" (include "polexc.name" .) (ternary "scope" "ledger" .Values.labelsOnly)) -}}
{{- end }}

{{- define "polexc.tlsSecretName" -}}
{{- if eq .Values.tls.mode "secret" -}}
{{- required "tls.mode=secret needs tls.secretName" .Values.tls.secretName -}}
{{- else -}}
{{- include "polexc.name" . }}-{{ ternary "tls" "issued" (eq .Values.tls.mode "self") -}}
{{- end -}}
{{- end }}

{{- define "polexc.serviceHost" -}}
{{ include "polexc.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Helm deletes a null key, including its default. The CLI reads null as the default, so this template must too. */}}
{{- define "polexc.excludedNamespaces" -}}
{{- $namespaces := ternary (list "kube-system") .Values.excludeNamespaces (kindIs "invalid" .Values.excludeNamespaces) -}}
{{- append $namespaces .Release.Namespace | uniq | toJson -}}
{{- end }}

{{/* An upgrade with --reuse-values has no value here, and must get the default too. */}}
{{- define "polexc.restoreUsers" -}}
{{- $veleroUsers := list "system:serviceaccount:velero:velero" "system:serviceaccount:velero:velero-server" "system:serviceaccount:openshift-adp:velero" -}}
{{- ternary $veleroUsers .Values.restoreUsers (kindIs "invalid" .Values.restoreUsers) | toJson -}}
{{- end }}

{{/* The resources of the default and the added custom kinds, by API group. */}}
{{- define "polexc.customResources" -}}
{{- $groups := dict "argoproj.io" (list "rollouts" "experiments") "keda.sh" (list "scaledjobs") "jobset.x-k8s.io" (list "jobsets") "apps.kruise.io" (list "clonesets" "statefulsets" "daemonsets") -}}
{{- range .Values.customKinds -}}
{{- $_ := set $groups .group (append (get $groups .group | default list) .resource | uniq) -}}
{{- end -}}
{{- toJson $groups -}}
{{- end }}

{{- define "polexc.customKinds" -}}
{{- range $index, $kind := .Values.customKinds }}{{ if $index }},{{ end }}{{ .group }}/{{ .kind }}/{{ .resource }}{{ end -}}
{{- end }}

{{- define "polexc.image" -}}
{{- /* --reuse-values converts an all-digit tag to a float. */ -}}
{{- $configuredTag := kindIs "invalid" .Values.image.tag | ternary "" .Values.image.tag -}}
{{- $tag := kindIs "string" $configuredTag | ternary $configuredTag (toString (int64 $configuredTag)) -}}
{{- if .Values.image.digest -}}
{{ .Values.image.repository }}@{{ .Values.image.digest }}
{{- else if has $tag (concat (list "" "latest") (default list .Values.floatingTags)) -}}
{{- fail "image.tag floats, which is what polexc refuses; give a version or image.digest" -}}
{{- else -}}
{{ .Values.image.repository }}:{{ $tag }}
{{- end -}}
{{- end }}

{{/* The kubelet would expand $(NAME) in an argument. */}}
{{- define "polexc.quoteArgument" -}}
{{- replace "$" "$$" . | toJson -}}
{{- end }}
