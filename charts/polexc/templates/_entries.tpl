{{/* The fields common to all webhook entries: (list $ "path"). */}}
{{- define "polexc.webhookCommonFields" -}}
{{- $ := first . -}}
admissionReviewVersions: [v1]
sideEffects: None
timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
clientConfig:
  service: {namespace: {{ $.Release.Namespace | quote }}, name: {{ include "polexc.name" $ }}, path: {{ last . }}, port: 443}
  {{- /* Omitted in other modes, so that Helm and GitOps tools do not overwrite the injected caBundle. */}}
  {{- if eq $.Values.tls.mode "secret" }}
  caBundle: {{ required "tls.mode=secret needs tls.caBundle" $.Values.tls.caBundle | b64enc | quote }}
  {{- end }}
{{- end }}

{{/* An entry for the built-in kinds, to which the caller appends its mode label selector: (list $ "path"). */}}
{{- define "polexc.workloadWebhook" -}}
{{ include "polexc.webhookCommonFields" . }}
rules:
  - operations: [CREATE, UPDATE]
    apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments, statefulsets, daemonsets, replicasets]
  - operations: [CREATE, UPDATE]
    apiGroups: [batch]
    apiVersions: [v1]
    resources: [jobs, cronjobs]
  - operations: [CREATE, UPDATE]
    apiGroups: [""]
    apiVersions: [v1]
    resources: [pods, pods/ephemeralcontainers, replicationcontrollers]
{{ include "polexc.webhookMatchers" (list (first .) "polexc.workloadMatchCondition") }}
{{- end }}

{{/* The equivalent of polexc.workloadWebhook for the custom kinds. */}}
{{- define "polexc.customWebhook" -}}
{{ include "polexc.webhookCommonFields" . }}
rules:
  {{- range $group, $resources := include "polexc.customResources" (first .) | fromJson }}
  - {operations: [CREATE, UPDATE], apiGroups: [{{ $group }}], apiVersions: ["*"], resources: {{ toJson $resources }}, scope: Namespaced}
  {{- end }}
{{ include "polexc.webhookMatchers" (list (first .) "polexc.customMatchCondition") }}
{{- end }}

{{/* The match condition and namespace selector of an entry: (list $ "condition template name"). */}}
{{- define "polexc.webhookMatchers" -}}
{{- $names := list -}}
{{- range include "polexc.excludedNamespaces" (first .) | fromJsonArray -}}
{{- if not (hasSuffix "*" .) }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
matchConditions:
  - name: may-be-refused
    expression: |-
      {{- include (last .) (first .) | nindent 6 }}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson $names }}}
{{- end }}
