{{- define "cotenant.agent.rbac" }}
cluster:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [get, list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
  - {apiGroups: [slo.koordinator.sh], resources: [nodeslos], verbs: [get, list, watch]}
  {{- if not .Values.observeOnly }}
  - {apiGroups: [slo.koordinator.sh], resources: [nodemetrics], verbs: [get, list, watch]}
  # Whatever it may write must be listed in agent-policy.yaml too.
  - {apiGroups: [slo.koordinator.sh], resources: [nodeslos/status, nodemetrics/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
{{- end }}

{{- if .Values.agent.enabled }}
{{- include "cotenant.account" (list $ "agent") }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cotenant.metadata" (list $ "agent") | nindent 2 }}
spec:
  updateStrategy:
    # Values stay in place while a node has no agent.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "cotenant.selector" (list $ "agent") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "cotenant.labels" (list $ "agent") | nindent 8 }}
        koordinator.sh/qosClass: SYSTEM
    spec:
      serviceAccountName: cotenant-agent
      priorityClassName: cotenant
      hostPID: true
      {{- include "cotenant.pod" $ | nindent 6 }}
      {{- include "cotenant.placement" .Values.agent | nindent 6 }}
      containers:
        - name: agent
          {{- include "cotenant.image" $ | nindent 10 }}
          args:
            - agent
            - --host-root=/host
            - --explain-port=8081
            {{- include "cotenant.commonArgs" $ | nindent 12 }}
            {{- if .Values.observeOnly }}
            - --observe-only
            {{- end }}
            {{- if .Values.agent.allowCpuIdle }}
            - --allow-cpu-idle
            {{- end }}
            {{- if and .Values.agent.runcWrapper.enabled (not .Values.observeOnly) }}
            - --runc-wrapper
            {{- end }}
            {{- range .Values.eviction.kinds | default (list "none") }}
            - --eviction-kind={{ . }}
            {{- end }}
            {{- range $handler, $memory := .Values.agent.kataGuestMemory }}
            - {{ printf "--kata-guest-memory=%s=%s" $handler $memory | quote }}
            {{- end }}
            {{- include "cotenant.kataArgs" $ | trim | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: metrics, containerPort: 8080}
          {{- include "cotenant.probes" $ | nindent 10 }}
          {{- include "cotenant.agent.securityContext" $ | nindent 10 }}
          {{- include "cotenant.agent.volumeMounts" $ | nindent 10 }}
          resources:
            {{- toYaml .Values.agent.resources | nindent 12 }}
      {{- include "cotenant.agent.volumes" $ | nindent 6 }}
{{- end }}
