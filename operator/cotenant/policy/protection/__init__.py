"""Measuring a node and pushing back on its Batch pods: suppression, burst, eviction and kernel settings."""
