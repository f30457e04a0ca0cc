"""Files as a source: `listing` finds them, `planning` turns one into pieces."""
