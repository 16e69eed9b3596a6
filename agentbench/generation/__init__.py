"""Generates verified tasks from a suite's tools alone, with no model. `tasks.py` is the entry point."""
