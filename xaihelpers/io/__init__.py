"""Readers for loan files, and parsers that convert their raw columns to typed columns."""
