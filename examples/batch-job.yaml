# A plain Job. Under batch-profile.yaml, the label makes its pods Batch pods, which run on lent capacity.
apiVersion: batch/v1
kind: Job
metadata:
  name: nightly-report
  namespace: default
spec:
  template:
    metadata:
      labels:
        example.com/batch: "true"
    spec:
      restartPolicy: Never
      containers:
        - name: report
          image: busybox
          command: [sleep, 10m]
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "1", memory: 256Mi}
