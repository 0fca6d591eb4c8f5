"""Reading users' documents within limits, and checking them against a model."""
