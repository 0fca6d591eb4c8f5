"""What every process has: health, metrics, logs and signals."""
