"""Scores trajectories: checks, metrics, comparisons, risk gates and reports. Start at episode/score.py."""
