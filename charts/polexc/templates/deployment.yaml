{{- $name := include "polexc.name" . }}
{{- $ownsCertificate := eq .Values.tls.mode "self" }}
{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
{{- fail "with hostNetwork, set another port: 10250 is the kubelet's" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  strategy:
    # Only one Pod can bind a host port, so with hostNetwork the old Pod must terminate first.
    rollingUpdate: {{ ternary "{maxSurge: 0, maxUnavailable: 1}" "{maxSurge: 1, maxUnavailable: 0}" .Values.hostNetwork }}
  selector:
    matchLabels:
      {{- include "polexc.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "polexc.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "hostNetwork" "priorityClassName" "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "polexc.selectorLabels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: polexc
          image: {{ include "polexc.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen=[::]:{{ .Values.port }}
            - --shutdown-delay=5
            - --config-map={{ .Release.Namespace }}/{{ include "polexc.configMapName" . }}
            - --lease={{ .Release.Namespace }}/{{ $name }}
            - --exclude-namespace={{ include "polexc.excludedNamespaces" . | fromJsonArray | join "," }}
            {{- if $ownsCertificate }}
            - --cert-secret={{ .Release.Namespace }}/{{ include "polexc.tlsSecretName" . }}
            - --webhook-configuration={{ $name }}
            - --host={{ include "polexc.serviceHost" . }}
            {{- else }}
            - --certs=/certs
            {{- end }}
            {{- if .Values.hostNetwork }}
            - --http-listen=off
            {{- end }}
            {{- if .Values.labelsOnly }}
            - --labels-only
            {{- end }}
            {{- /* Not the value, whose change would restart the Pods. Without the flag the gate would lose its limit silently. */}}
            {{- if and .Values.existingConfigMap (not (kindIs "invalid" .Values.limit)) }}
            - --require-limit
            {{- end }}
            {{- if not .Values.policyReports }}
            - --no-policy-reports
            {{- end }}
            {{- range .Values.floatingTags }}
            - --floating-tag={{ . }}
            {{- end }}
            {{- with include "polexc.customKinds" . }}
            - --custom-kind={{ . }}
            {{- end }}
            {{- with .Values.clusterName }}
            - --cluster-name={{ . }}
            {{- end }}
            {{- with .Values.helpUrl }}
            - {{ include "polexc.quoteArgument" (print "--help-url=" .) }}
            {{- end }}
            {{- range include "polexc.restoreUsers" . | fromJsonArray | default (list "") }}
            - {{ include "polexc.quoteArgument" (print "--restore-user=" .) }}
            {{- end }}
            {{- range .Values.trustUsers }}
            - {{ include "polexc.quoteArgument" (print "--trust-user=" .) }}
            {{- end }}
          env:
            - {name: POLEXC_LOG, value: polexc={{ .Values.logLevel }}}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          {{- if not $ownsCertificate }}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
      volumes:
        - name: certs
          secret: {secretName: {{ include "polexc.tlsSecretName" . | quote }}}
          {{- end }}
      # Service links would add POLEXC_* variables that can collide with those that polexc reads.
      enableServiceLinks: false
