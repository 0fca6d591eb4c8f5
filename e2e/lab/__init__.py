"""Builds and runs a QEMU guest that is the one node of a real control plane."""
