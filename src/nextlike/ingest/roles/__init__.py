"""Which column is the user, the item, the time and so on."""
