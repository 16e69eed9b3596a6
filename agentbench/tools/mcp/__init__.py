"""The `mcp:` source: an MCP server's tools."""
