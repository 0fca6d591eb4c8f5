"""Member clusters: who they are, and what they add up to."""
