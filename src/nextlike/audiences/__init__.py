"""Who will take an item, or come back at all, within a number of days."""
