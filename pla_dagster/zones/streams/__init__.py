"""What the zones do differently for a stream."""
