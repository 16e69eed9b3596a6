"""Reads a reply for the answer that it commits to. `scoring/answers.py` is the way in."""
