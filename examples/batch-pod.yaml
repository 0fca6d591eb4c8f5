# An ordinary pod. Under batch-profile.yaml, which a sandbox has, its label makes it a Batch pod.
apiVersion: v1
kind: Pod
metadata:
  name: nightly-report
  namespace: default
  labels:
    example.com/batch: "true"
spec:
  containers:
    - name: main
      image: busybox
      command: [sleep, 10m]
      resources:
        requests: {cpu: "2", memory: 4Gi}
