"""Items' titles and columns, and conditions on them."""
