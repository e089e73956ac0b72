"""`fit`, `Recommender`, `update` and `forget`."""
