{{/* Takes (list $ "name" labels). The user's labels win, so that they can suit any selector. */}}
{{- define "cotenant.monitoringMetadata" -}}
{{- $ := index . 0 -}}
namespace: {{ quote $.Release.Namespace }}
name: {{ index . 1 }}
labels:
  {{- $ours := include "cotenant.labels" (list $ "monitoring") | fromYaml }}
  {{- range $key, $value := merge dict ($.Values.monitoring.labels | default dict) (index . 2) $ours }}
  {{ quote $key }}: {{ include "cotenant.text" $value | quote }}
  {{- end }}
{{- end }}

{{- $processes := list }}
{{- range list "manager" "webhook" "fleet" "agent" }}
{{- if (get $.Values .).enabled }}{{ $processes = append $processes . }}{{ end }}
{{- end }}

{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "cotenant.monitoringMetadata" (list $ "cotenant" dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cotenant
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: {{ toJson $processes }}}
  podMetricsEndpoints:
    - port: metrics
      # Where a metric has `namespace` and `pod`, they name a workload and not our pod.
      honorLabels: true
      # The alerts and the dashboard rely on these three labels.
      relabelings:
        - {action: replace, targetLabel: job, replacement: cotenant}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
        - {action: replace, targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}

{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "cotenant.monitoringMetadata" (list $ "cotenant" dict) | nindent 2 }}
spec:
  groups:
    {{- range (.Files.Get "files/alerts.yaml" | fromYaml).groups }}
    {{- if or (eq .name "cotenant") (has (trimPrefix "cotenant-" .name) $processes) }}
    - name: {{ .name }}
      rules:
        {{- range .rules }}
        {{- /* An agent that only observes never connects to the runtime. */}}
        {{- if not (and $.Values.observeOnly (eq .alert "CotenantNRIDisconnected")) }}
        {{- list . | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
    {{- end }}
    {{- end }}
{{- end }}

{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "cotenant.monitoringMetadata" (list $ "cotenant-dashboard" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  cotenant.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
