"""The loop that measures the node and pushes back on its Batch pods."""
