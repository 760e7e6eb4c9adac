"""Shapley values of a network with one hidden layer, within a given tolerance."""
