"""Files and frames in, codes out, and back. Nothing below this package knows the ids that users wrote."""
