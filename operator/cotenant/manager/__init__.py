"""The manager process: NodeSLOs and certificates."""
