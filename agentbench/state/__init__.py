"""Snapshots and diffs the state behind the tools, so that an episode can be judged by its outcome."""
