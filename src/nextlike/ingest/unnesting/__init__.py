"""One step before the roles are guessed: lists, nested objects and wide matrices become a row for each event."""
