"""Checking and removing an installation."""
