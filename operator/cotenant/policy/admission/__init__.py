"""What the webhook does to a pod, and what it refuses."""
