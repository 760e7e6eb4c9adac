"""Counterfactual explanations: feature changes that reverse a classifier's decision."""
