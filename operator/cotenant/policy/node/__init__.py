"""What the agent should set on its node, and what it should say about it."""
