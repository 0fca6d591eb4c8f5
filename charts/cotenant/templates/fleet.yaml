{{- define "cotenant.fleet.args" }}{{ end }}

{{- define "cotenant.fleet.rbac" }}
cluster:
  - {apiGroups: [fleet.cotenant.dev], resources: [memberclusters], verbs: [get, list, watch]}
  - {apiGroups: [fleet.cotenant.dev], resources: [memberclusters/status], verbs: [patch]}
namespace:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
{{- end }}

{{- if .Values.fleet.enabled }}
{{- include "cotenant.account" (list $ "fleet") }}
---
{{- include "cotenant.deployment" (list $ "fleet") }}
{{- end }}
