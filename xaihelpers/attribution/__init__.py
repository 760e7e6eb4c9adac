"""Feature attribution: Shapley values, LIME and reason codes for a classifier's predictions."""
