# An ordinary pod. Under the sandbox's profile `batch`, its label makes it a Batch pod.
apiVersion: v1
kind: Pod
metadata:
  name: nightly-report
  namespace: default
  labels: {tier: batch}
spec:
  containers:
    - name: main
      image: busybox
      resources:
        requests: {cpu: "2", memory: 4Gi}
