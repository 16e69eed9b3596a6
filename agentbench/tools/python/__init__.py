"""The `python:` source: a user's functions or class as tools."""
