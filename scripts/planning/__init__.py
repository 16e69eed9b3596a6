"""What a command checks and works out before a model loads or a file is written."""
