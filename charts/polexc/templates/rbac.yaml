{{- define "polexc.clusterRules" -}}
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch{{ if not .Values.labelsOnly }}, patch{{ end }}]}
- {apiGroups: [""], resources: [pods, replicationcontrollers], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list, watch]}
- {apiGroups: [apps], resources: [controllerrevisions], verbs: [list]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
{{- range $group, $resources := include "polexc.customResources" . | fromJson }}
- {apiGroups: [{{ $group }}], resources: {{ toJson $resources }}, verbs: [list, watch]}
{{- end }}
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
{{- if eq .Values.tls.mode "self" }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingwebhookconfigurations]
  resourceNames: [{{ include "polexc.name" . }}]
  verbs: [list, watch, patch]
{{- end }}
{{- if and .Values.policyReports (not .Values.labelsOnly) }}
- apiGroups: [openreports.io, wgpolicyk8s.io]
  resources: [reports, policyreports]
  resourceNames: [polexc]
  verbs: [list, create, patch, delete]
{{- end }}
{{- end }}

{{- define "polexc.releaseNamespaceRules" -}}
- {apiGroups: [""], resources: [configmaps], resourceNames: [{{ include "polexc.configMapName" . | quote }}], verbs: [list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ include "polexc.name" . }}], verbs: [get, update]}
{{- if eq .Values.tls.mode "self" }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ include "polexc.tlsSecretName" . }}], verbs: [list, watch, create, patch, update]}
{{- end }}
{{- end }}

{{- $serviceAccount := include "polexc.name" . }}
{{- include "polexc.roleWithBinding" (dict "root" . "account" $serviceAccount "rules" (include "polexc.clusterRules" .)) }}
{{- include "polexc.roleWithBinding" (dict "root" . "account" $serviceAccount "namespace" .Release.Namespace "rules" (include "polexc.releaseNamespaceRules" .)) }}

{{- /* Events about a Namespace go in default. */}}
{{- $eventRules := `- {apiGroups: [""], resources: [events], verbs: [create]}` }}
{{- include "polexc.roleWithBinding" (dict "root" . "suffix" "-events" "account" $serviceAccount "namespace" "default" "rules" $eventRules) }}

{{- /* For on-call users. The chart does not bind it: create a RoleBinding in each of their namespaces. */}}
{{- $thawRules := `- {apiGroups: [polexc.io], resources: [workloads], verbs: [thaw]}` }}
{{- include "polexc.roleWithBinding" (dict "root" . "suffix" "-thaw" "rules" $thawRules) }}

{{- /* For pipelines and users who read reports. The chart does not bind it. */}}
{{- $rules := `- {nonResourceURLs: [/expiry, /scan, /debt, /metrics, /openapi.json], verbs: [get]}` }}
{{- include "polexc.roleWithBinding" (dict "root" . "suffix" "-reader" "rules" $rules) }}
