"""The objects that users see: models, keys, quantities and selectors."""
