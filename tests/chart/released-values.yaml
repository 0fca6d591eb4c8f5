# The first release's defaults, which `helm upgrade --reuse-values` puts in place of today's.
image:
  repository: cotenant
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []
logLevel: info
observeOnly: false
createConfigMap: true
kataHandlers: []
eviction:
  kinds: [BEMemoryEvict, BECPUEvict]
  maxPerMinute: 60
manager:
  enabled: true
  replicas: 2
  userFieldManagers: [argocd-controller, kustomize-controller, helm-controller, helm, k9s]
  resources:
    requests: {cpu: 100m, memory: 224Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
webhook:
  enabled: true
  replicas: 2
  failurePolicy: Ignore
  certManager: false
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations: []
fleet:
  enabled: true
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []
agent:
  enabled: true
  nodeSelector: {}
  tolerations:
    - operator: Exists
  resources:
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  allowCpuIdle: false
  mountKernelSettings: false
  kataGuestMemory: {}
  runcWrapper:
    enabled: false
    directory: /opt/containerd/bin
cleanup:
  timeoutSeconds: 150
monitoring:
  podMonitor: false
  alerts: false
  dashboard: false
  labels: {}
