{{- $hasLedger := kindIs "string" .Values.ledger }}
{{- if ne 1 (len (compact (list $hasLedger .Values.ledgerFiles .Values.existingConfigMap .Values.labelsOnly))) }}
{{- fail "give exactly one of the output of `polexc values`, --set-file ledger=exceptions.txt, existingConfigMap and labelsOnly, on every upgrade too" }}
{{- end }}
{{- if and .Values.existingConfigMap (kindIs "string" .Values.scope) }}
{{- fail "with existingConfigMap, the scope goes in that ConfigMap, under the key scope.txt" }}
{{- end }}
{{- if and .Values.scopePath (not .Values.existingConfigMap) (not (kindIs "string" .Values.scope)) }}
{{- fail "the chart cannot read scopePath; use `polexc values`, or add --set-file scope=FILE" }}
{{- end }}
{{- /* In the ConfigMap instead of the Pod's arguments, so that a change causes no restart. */}}
{{- $settings := pick .Values "teams" "limit" }}
{{- $hasLimit := not (kindIs "invalid" .Values.limit) }}
{{- range $name, $cluster := .Values.clusters }}
{{- if not (kindIs "invalid" $cluster.limit) }}
{{- $_ := set $settings "clusters" (set (default dict $settings.clusters) $name (pick $cluster "limit")) }}
{{- $hasLimit = true }}
{{- end }}
{{- end }}
{{- if not .Values.existingConfigMap }}
{{- $files := ternary (dict "exceptions.txt" .Values.ledger) (deepCopy (default dict .Values.ledgerFiles)) $hasLedger }}
{{- range $key, $file := $files }}
{{- if has $key (list "scope.txt" "retired.txt") }}
{{- fail (printf "%s is not a ledger file, so it cannot be in ledgerFiles; the scope is the value scope" $key) }}
{{- end }}
{{- if not (trim (trimPrefix "\ufeff" $file)) }}
{{- fail (printf "the ledger %s is empty, as after a command that failed; to have no exceptions, put a # comment in it" $key) }}
{{- end }}
{{- end }}
{{- $_ := set $files "scope.txt" .Values.scope }}
{{- if or .Values.teams $hasLimit }}
{{- $_ := set $files "polexc.yaml" (toJson $settings) }}
{{- end }}
{{- $textFiles := dict }}
{{- $binaryFiles := dict }}
{{- range $key, $file := $files }}
{{- /* JSON corrupts bytes that are not UTF-8, so such files go in binaryData unchanged, for polexc to decode or reject. */}}
{{- if not (kindIs "string" $file) }}
{{- else if eq $file (first (fromJsonArray (toJson (list $file)))) }}
{{- $_ := set $textFiles $key (quote $file) }}
{{- else }}
{{- $_ := set $binaryFiles $key (b64enc $file | quote) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "polexc.metadata" (list . (ternary "-scope" "-ledger" .Values.labelsOnly)) | nindent 2 }}
{{- range $field, $files := dict "data" $textFiles "binaryData" $binaryFiles }}
{{- with $files }}
{{ $field }}:
  {{- range $key, $value := . }}
  {{ $key }}: {{ $value }}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
