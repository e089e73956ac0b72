"""The columns' roles, and rows as events."""
