"""Parse columns of text as numbers, times and distinct values, and tell what a column's name suggests."""
