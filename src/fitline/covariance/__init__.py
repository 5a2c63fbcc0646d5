"""One file a family of standard errors."""
