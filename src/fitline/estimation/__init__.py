"""What every method is built on: the estimate, its goodness, and later passes over its rows."""
