"""Exact interventional Shapley values of tree ensembles, against the full background."""
