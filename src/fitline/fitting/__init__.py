"""From a method and data to a model, and from a model to predictions."""
