"""`cotenant doctor`: `examine` gathers, and the other modules judge what it has gathered."""
