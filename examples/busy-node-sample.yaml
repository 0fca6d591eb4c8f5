# A patch for the status of the sandbox's NodeMetric node-1: its service now uses 4 CPUs.
status:
  nodeMetric:
    nodeUsage:
      resources: {cpu: "4"}
  podsMetric:
    - namespace: default
      name: web-1
      priority: koord-prod
      qos: LS
      podUsage:
        resources: {cpu: "4", memory: 4Gi}
