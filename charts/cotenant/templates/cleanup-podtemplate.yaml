{{- if .Values.agent.enabled }}
# `cotenant cleanup` runs this pod once on each node that an agent has run on. The template outlives the
# release for the nodes that are down at the uninstall, and the cleanup deletes it when none is left.
apiVersion: v1
kind: PodTemplate
metadata:
  {{- include "cotenant.metadata" (list $ "restore") | nindent 2 }}
  annotations:
    {{- include "cotenant.keep" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "cotenant.labels" (list $ "restore") | nindent 6 }}
    annotations:
      cluster-autoscaler.kubernetes.io/safe-to-evict: "true"
  # It names no account or PriorityClass of the release, which may be gone by then.
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    hostPID: true
    tolerations:
      - operator: Exists
    {{- include "cotenant.pod" . | nindent 4 }}
    containers:
      - name: restore
        {{- include "cotenant.image" . | nindent 8 }}
        args: [agent, --host-root=/host, --restore]
        {{- include "cotenant.agent.securityContext" . | nindent 8 }}
        {{- include "cotenant.agent.volumeMounts" . | nindent 8 }}
        resources:
          {{- toYaml .Values.agent.resources | nindent 10 }}
    {{- include "cotenant.agent.volumes" . | nindent 4 }}
{{- end }}
