apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: cotenant
  annotations:
    # So that `cotenant cleanup` notices a wrong --namespace.
    cotenant.dev/namespace: {{ quote .Release.Namespace }}
    # For the next revision: see _configmap.tpl.
    cotenant.dev/has-config-map: {{ include "cotenant.rendersConfigMap" . | empty | not | quote }}
value: 1000000000
preemptionPolicy: Never
description: Cotenant's own pods. No workload can preempt them, and they preempt none.
{{- if include "cotenant.ownsSharedObjects" . }}
{{- range $tier, $value := dict "prod" 9000 "mid" 7000 "batch" 5000 "free" 3000 }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: koord-{{ $tier }}
  # Users' manifests name it, and the API server refuses a pod whose class is gone.
  annotations:
    {{- include "cotenant.keep" $ | nindent 4 }}
value: {{ $value }}
description: The lowest priority of the {{ $tier }} tier.
{{- end }}
{{- end }}
