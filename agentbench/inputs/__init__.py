"""Read users' text, JSON, YAML and CSV files as people save them, within the limits on size and nesting."""
