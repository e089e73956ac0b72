"""What each user takes next, and how likely they are to like it."""
