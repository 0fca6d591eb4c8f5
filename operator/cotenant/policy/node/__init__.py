"""The terms in which node features are written. It names no feature."""
