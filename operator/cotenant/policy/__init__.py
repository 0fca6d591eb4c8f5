"""Pure decisions. Nothing here does I/O."""
