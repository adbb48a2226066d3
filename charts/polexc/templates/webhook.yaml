{{- $defaultArguments := list . "/validate" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "polexc.name" . }}
  labels:
    {{- include "polexc.labels" . | nindent 4 }}
  annotations:
    # Keeps AKS from rewriting the selectors.
    admissions.enforcer/disabled: "true"
    # The CLI reads these annotations to use the same settings as the server.
    polexc.io/floating-tags: {{ join "," .Values.floatingTags | quote }}
    polexc.io/exclude-namespaces: {{ include "polexc.excludedNamespaces" . | fromJsonArray | join "," | quote }}
    polexc.io/custom-kinds: {{ include "polexc.customKinds" . | quote }}
    polexc.io/cluster-name: {{ default "" .Values.clusterName | quote }}
    {{- if eq .Values.tls.mode "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "polexc.name" . }}
    {{- end }}
    {{- with .Values.webhook.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
webhooks:
  {{- if and (or .Values.scope .Values.existingConfigMap) (not .Values.labelsOnly) }}
  # The scope may give a new namespace a mode before the sync has written its label. These entries come first because
  # the apiserver rereads the labels for each entry: in the other order, a label written in between would match no entry.
  {{- range $name, $template := dict "unlabelled" "polexc.workloadWebhook" "custom.unlabelled" "polexc.customWebhook" }}
  - name: {{ $name }}.polexc.io
    failurePolicy: Ignore
    {{- include $template (list $ "/validate/unlabelled") | nindent 4 }}
        - {key: polexc.io/enforce, operator: DoesNotExist}
  {{- end }}
  {{- end }}
  - name: enforce.polexc.io
    failurePolicy: Fail
    {{- include "polexc.workloadWebhook" $defaultArguments | nindent 4 }}
        - {key: polexc.io/enforce, operator: Exists}
        - {key: polexc.io/enforce, operator: NotIn, values: ["off", warn, audit]}

  - name: advise.polexc.io
    failurePolicy: Ignore
    {{- include "polexc.workloadWebhook" $defaultArguments | nindent 4 }}
        - {key: polexc.io/enforce, operator: In, values: [warn, audit]}

  # enforce.polexc.io also evaluates the workloads that a custom resource creates, so this entry can fail open.
  - name: custom.polexc.io
    failurePolicy: Ignore
    {{- include "polexc.customWebhook" $defaultArguments | nindent 4 }}
        - {key: polexc.io/enforce, operator: Exists}
        - {key: polexc.io/enforce, operator: NotIn, values: ["off"]}

  - name: namespaces.polexc.io
    failurePolicy: Ignore
    {{- include "polexc.webhookCommonFields" $defaultArguments | nindent 4 }}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
    matchConditions:
      - name: changes-polexc-metadata
        expression: |-
          request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "polexc.name" . }}'
          && (oldObject == null
            ? object.metadata.?labels.orValue({}).exists(k, k.startsWith('polexc.io/'))
              || object.metadata.?annotations[?'polexc.io/thawed'].hasValue()
            : {{ include "polexc.isThawChanged" . }}
              || {{ include "polexc.isMetadataChanged" (list "labels" "k.startsWith('polexc.io/')") | indent 10 | trim }})

  - name: ledger.polexc.io
    failurePolicy: Ignore
    {{- include "polexc.webhookCommonFields" $defaultArguments | nindent 4 }}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}}
    matchConditions:
      - name: is-the-ledger
        expression: {{ printf "object.metadata.name == %s" (include "polexc.configMapName" . | toJson) | toJson }}
