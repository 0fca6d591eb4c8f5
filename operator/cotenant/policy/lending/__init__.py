"""How much a node lends."""
