"""Feature columns and feature files, as weighted tokens."""
