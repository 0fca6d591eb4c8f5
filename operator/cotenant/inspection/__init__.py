"""Reading a cluster for the commands that people type. It gathers, and changes nothing."""
