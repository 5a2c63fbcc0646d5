"""Folds, and the held-out errors that choose among models."""
