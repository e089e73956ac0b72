"""Files and frames to tables of text, and results back to files."""
