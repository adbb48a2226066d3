{{- if eq .Values.tls.mode "cert-manager" }}
{{- $name := include "polexc.name" . }}
{{- if not .Values.tls.issuerRef }}
# A long-lived CA, so that renewing the serving certificate does not change the caBundle.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "polexc.metadata" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "polexc.metadata" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: polexc CA
  duration: 87600h
  secretName: {{ $name }}-ca
  # With the same key, a renewed CA still validates the certificate in use.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "polexc.metadata" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "polexc.metadata" (list . "") | nindent 2 }}
spec:
  secretName: {{ include "polexc.tlsSecretName" . }}
  dnsNames: [{{ include "polexc.serviceHost" . }}]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "kind" "Issuer" "name" (print $name "-ca")) | toJson }}
{{- end }}
