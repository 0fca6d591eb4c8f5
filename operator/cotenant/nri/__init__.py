"""Talking to a container runtime over NRI."""
