"""Columns of text as numbers, times and distinct values, and what columns' names suggest."""
