# New pods with this label become Batch pods, and their cpu and memory become batch resources.
# It is in force within 2 seconds. Apply it before batch-job.yaml.
apiVersion: config.koordinator.sh/v1alpha1
kind: ClusterColocationProfile
metadata:
  name: batch
spec:
  selector:
    matchLabels:
      example.com/batch: "true"
  qosClass: BE
  priorityClassName: koord-batch
