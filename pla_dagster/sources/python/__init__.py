"""A Python function as a source."""
