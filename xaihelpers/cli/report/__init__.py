"""Execution of the chapters, HTML rendering, and replacement of the output directory."""
