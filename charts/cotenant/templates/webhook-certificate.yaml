{{- if include "cotenant.managerIssues" . }}
# The manager fills it. Nothing is generated here, so the chart renders the same each time.
apiVersion: v1
kind: Secret
metadata:
  namespace: {{ quote .Release.Namespace }}
  name: cotenant-webhook-tls
  labels:
    {{- include "cotenant.labels" (list $ "webhook") | nindent 4 }}
type: Opaque
{{- else if .Values.webhook.enabled }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "cotenant.metadata" (list $ "self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
# An authority of its own, so that renewing the server's certificate never changes the caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "cotenant.metadata" (list $ "ca") | nindent 2 }}
spec:
  isCA: true
  commonName: cotenant-ca
  secretName: cotenant-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: cotenant-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "cotenant.metadata" (list $ "ca") | nindent 2 }}
spec:
  ca: {secretName: cotenant-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "cotenant.metadata" (list $ "webhook") | nindent 2 }}
spec:
  secretName: cotenant-webhook-tls
  dnsNames:
    - cotenant-webhook.{{ .Release.Namespace }}.svc
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {name: cotenant-ca}
{{- end }}
