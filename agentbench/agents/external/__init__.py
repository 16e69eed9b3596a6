"""Runs another program's agent loop in a sandbox, behind an OpenAI-compatible endpoint."""
