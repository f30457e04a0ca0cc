"""One module per kind of source: plan the pieces, and read one as Arrow."""
