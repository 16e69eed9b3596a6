"""Decides whether a reply or a result gives an expected value."""
