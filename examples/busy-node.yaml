# A made-up node for `cotenant explain -f`. For a real one, use `kubectl get -o yaml` of the same objects.
apiVersion: v1
kind: ConfigMap
metadata: {name: slo-controller-config, namespace: koordinator-system}
data:
  colocation-config: |
    enable: true
  resource-threshold-config: |
    clusterStrategy: {enable: true, cpuSuppressPolicy: cfsQuota}
---
apiVersion: v1
kind: Node
metadata: {name: worker}
status:
  capacity: {cpu: "16", memory: 64Gi}
  allocatable: {cpu: 15500m, memory: 62Gi}
---
apiVersion: v1
kind: Pod
metadata: {name: web}
spec:
  containers:
    - name: main
      image: nginx
      resources:
        requests: {cpu: "12", memory: 48Gi}
---
apiVersion: slo.koordinator.sh/v1alpha1
kind: NodeMetric
metadata: {name: worker}
status:
  nodeMetric:
    nodeUsage: {resources: {cpu: 3800m, memory: 15Gi}}
    systemUsage: {resources: {cpu: 800m, memory: 3Gi}}
  podsMetric:
    - {namespace: default, name: web, podUsage: {resources: {cpu: "3", memory: 12Gi}}}
