"""Changing the node, in such a way that every change can be undone."""
