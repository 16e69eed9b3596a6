"""Tool-call parsers for each family of models, and chat templates as token ids."""
