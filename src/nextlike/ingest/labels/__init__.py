"""What counts as a like."""
