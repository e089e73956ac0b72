"""Comparing models, tuning one, and the HTML report."""
