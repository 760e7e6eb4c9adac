"""Inference of a draft study (column roles, types and constraints) from a loan file."""
