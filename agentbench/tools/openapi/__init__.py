"""The `openapi:` source: an HTTP API's operations as tools."""
