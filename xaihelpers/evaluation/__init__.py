"""Performance metrics and validation checks for a fitted model."""
