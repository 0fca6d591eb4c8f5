"""The fleet process: watches member clusters and publishes their summaries."""
