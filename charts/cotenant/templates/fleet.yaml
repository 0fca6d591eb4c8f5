{{- define "cotenant.fleet.args" }}{{ end }}

{{- define "cotenant.fleet.rbac" }}
cluster:
  - {apiGroups: [fleet.cotenant.dev], resources: [memberclusters], verbs: [get, list, watch]}
  - {apiGroups: [fleet.cotenant.dev], resources: [memberclusters/status], verbs: [patch]}
namespace:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  # Each replica has a Lease named after its pod, so the rule can name none.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, patch, list, delete]}
{{- end }}

{{- if .Values.fleet.enabled }}
{{- include "cotenant.account" (list $ "fleet") }}
---
{{- include "cotenant.deployment" (list $ "fleet") }}
{{- end }}
