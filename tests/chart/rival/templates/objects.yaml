apiVersion: v1
kind: Namespace
metadata: {name: koordinator-system, labels: {control-plane: rival}}
{{- range $tier, $value := dict "prod" 9000 "mid" 7000 "batch" 5000 "free" 3000 }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: koord-{{ $tier }}}
value: {{ $value }}
description: The rival's.
{{- end }}
{{- range $kind, $group := dict "NodeSLO" "slo" "NodeMetric" "slo" "ClusterColocationProfile" "config" "Device" "scheduling" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: {{ lower $kind }}s.{{ $group }}.koordinator.sh}
spec:
  group: {{ $group }}.koordinator.sh
  scope: Cluster
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status: {type: object}
{{- end }}
{{- range $name, $kind := dict "koord-manager" "Deployment" "koord-scheduler" "Deployment" "koordlet" "DaemonSet" }}
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata: {name: {{ $name }}, namespace: koordinator-system}
spec:
  {{- if eq $kind "Deployment" }}
  replicas: 2
  {{- end }}
  selector: {matchLabels: {koord-app: {{ $name }}}}
  template:
    metadata: {labels: {koord-app: {{ $name }}}}
    spec: {containers: [{name: main, image: rival}]}
{{- end }}
{{- range $kind := list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata: {name: koordinator-{{ lower $kind }}-webhook-configuration}
webhooks:
  - name: pods.rival.example
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    clientConfig: {service: {namespace: koordinator-system, name: koordinator-webhook-service}}
    namespaceSelector: {matchExpressions: [{key: control-plane, operator: DoesNotExist}]}
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
{{- end }}
