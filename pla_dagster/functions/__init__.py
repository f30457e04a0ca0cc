"""Runs the Python functions that contracts name."""
