"""Environments: what acts on a model's reply, and what it observes in return."""
