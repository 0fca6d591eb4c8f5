"""The names and stored forms that the agent shares with the rest."""
