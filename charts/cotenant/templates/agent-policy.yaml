{{- if .Values.agent.enabled }}
# RBAC cannot say "its own node". The token of a pod names that pod's node, and this policy holds it to that.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "cotenant.clusterMetadata" (list $ "agent") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [slo.koordinator.sh], apiVersions: ["*"], resources: [nodeslos, nodeslos/status, nodemetrics, nodemetrics/status], operations: [CREATE, UPDATE, DELETE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:cotenant-agent'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: objects
      expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"
  validations:
    - expression: variables.node != ''
      message: the agent's token names no node; use the token that the kubelet gives its pod
      reason: Forbidden
    - expression: request.resource.resource == 'events' || request.name == variables.node
      messageExpression: "'the agent of node ' + variables.node + ' may write only the NodeSLO and NodeMetric of that name'"
      reason: Forbidden
    # An Event does not say where its pod runs. It must at least say truly where it comes from.
    - expression: >-
        request.resource.resource != 'events' || variables.objects.all(o,
          o.?source.?host.orValue('') == variables.node &&
          (o.?involvedObject.?kind.orValue('') == 'Pod' || o.?involvedObject.?name.orValue('') == variables.node))
      messageExpression: >-
        'the agent of node ' + variables.node +
        ' may write only Events with that source.host, about a pod or that node'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "cotenant.clusterMetadata" (list $ "agent") | nindent 2 }}
spec:
  policyName: cotenant-agent
  validationActions: [Deny]
{{- end }}
