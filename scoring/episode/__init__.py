"""Scores one episode: its checks, the cause of a failure, and the Agentic Success Rate. Start at score.py."""
