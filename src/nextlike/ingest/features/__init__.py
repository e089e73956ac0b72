"""Feature columns: their types and encoders."""
