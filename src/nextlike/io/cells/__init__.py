"""Columns of text as distinct values, numbers and times."""
