"""Removes a subject from every table and file, and keeps it out."""
