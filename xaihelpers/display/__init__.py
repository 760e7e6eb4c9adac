"""Notebook output: text, tables, figures and CSV exports."""
