"""Compares the contracts with those of a git commit, and holds the changes to the change policy."""
