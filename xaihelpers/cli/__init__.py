"""The command line: its commands, schema inference for ``init``, and report building."""
