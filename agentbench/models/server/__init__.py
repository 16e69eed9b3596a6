"""`model=openai`: a model behind an OpenAI-compatible server."""
