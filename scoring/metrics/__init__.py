"""Aggregates a run's scores into metrics with confidence intervals."""
