"""Long-horizon metrics: success against task length (curve.py), and loops, stalls and lost facts (episodes.py)."""
