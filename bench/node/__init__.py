"""What the agent costs, and what it protects against."""
