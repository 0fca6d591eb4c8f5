"""Cotenant lends idle capacity to batch pods and keeps services fast."""
