"""Asks all features about a node, for the agent and for the commands alike."""
