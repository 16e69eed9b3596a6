"""Reads a reply for the answer that it commits to. `scoring/matching/answers.py` is the way in."""
