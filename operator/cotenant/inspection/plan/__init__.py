"""`cotenant plan`: `forecast` gathers, and the other modules work out what would change."""
