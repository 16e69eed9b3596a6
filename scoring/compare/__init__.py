"""Compares runs, paired by task."""
