"""What the node tests share: the cluster, the node, the release and the pods that they look at."""
