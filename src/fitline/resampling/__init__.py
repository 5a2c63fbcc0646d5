"""Folds and hold-out rows, and the errors made on them."""
