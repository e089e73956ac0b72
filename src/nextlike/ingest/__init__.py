"""A table of text to events. Nothing below this package knows the ids that users wrote."""
