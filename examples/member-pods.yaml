# Three pods for a sandbox member. No scheduler runs there, so each names its node.
apiVersion: v1
kind: Pod
metadata: {name: report-1, namespace: default}
spec:
  nodeName: node-1
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: busybox, resources: {requests: {cpu: "2", memory: 4Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: report-2, namespace: default}
spec:
  nodeName: node-2
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: busybox, resources: {requests: {cpu: "2", memory: 4Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: report-3, namespace: default}
spec:
  nodeName: node-3
  terminationGracePeriodSeconds: 0
  containers:
    - {name: main, image: busybox, resources: {requests: {cpu: "2", memory: 4Gi}}}
