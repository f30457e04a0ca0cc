"""Finds the keys that the source has deleted, keeps their trail, and keeps them deleted."""
