{{- if and .Values.createConfigMap (include "cotenant.ownsSharedObjects" .) }}
{{- /*
Somebody else's ConfigMap is left alone, even under --take-ownership. Every release writes as "helm", so
adopting Koordinator's would delete each key that no user has edited.
*/}}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace "slo-controller-config" }}
{{- if or (not $live) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $live) .Release.Name) }}
# No data: a key that the chart supplied would be reverted by an upgrade, or make it fail.
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ quote .Release.Namespace }}
  name: slo-controller-config
  annotations:
    {{- include "cotenant.keep" . | nindent 4 }}
{{- end }}
{{- end }}
