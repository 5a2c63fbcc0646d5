"""Numbers, dates and levels as people write them."""
