"""Frozen models: their file format, input validation, decisions and reason codes."""
