"""From the ConfigMap to the NodeSLO of each node."""
