"""Streams: the messages of a subscription, or the lines of files that grow."""
