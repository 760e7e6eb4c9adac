"""Calibrated probabilities with bounds, and rules that explain them."""
