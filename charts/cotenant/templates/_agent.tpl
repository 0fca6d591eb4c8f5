{{/* What the agent and the pod that restores a node have in common. Those with a list take (list $ mountWrapperFolder). */}}

{{- define "cotenant.agent.securityContext" -}}
securityContext:
  runAsUser: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    # To give other users' processes a core-scheduling cookie, and to write cgroup files that they own.
    add: [SYS_PTRACE, DAC_OVERRIDE]
  seccompProfile: {type: RuntimeDefault}
  # The runtimes' default profiles forbid both.
  appArmorProfile: {type: Unconfined}
  seLinuxOptions: {type: spc_t}
{{- end }}

{{- define "cotenant.agent.volumeMounts" -}}
{{- $ := index . 0 -}}
volumeMounts:
  - {name: cgroup, mountPath: /host/sys/fs/cgroup}
  - {name: proc, mountPath: /host/proc, readOnly: true}
  - {name: nri, mountPath: /host/run/nri}
  - {name: journal, mountPath: /host/run/cotenant}
  {{- if index . 1 }}
  - {name: runc-wrapper, mountPath: /host/opt/containerd/bin}
  {{- end }}
{{- end }}

{{- define "cotenant.agent.volumes" -}}
{{- $ := index . 0 -}}
volumes:
  - name: cgroup
    hostPath: {path: /sys/fs/cgroup, type: Directory}
  - name: proc
    hostPath: {path: /proc, type: Directory}
  # The folder, because the runtime replaces the socket each time it starts.
  - name: nri
    hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
  - name: journal
    hostPath: {path: /run/cotenant, type: DirectoryOrCreate}
  {{- if index . 1 }}
  - name: runc-wrapper
    hostPath: {path: {{ quote $.Values.agent.runcWrapper.directory }}, type: DirectoryOrCreate}
  {{- end }}
{{- end }}
