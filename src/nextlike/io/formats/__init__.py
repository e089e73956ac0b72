"""Each kind of file or frame, read as a table of text."""
