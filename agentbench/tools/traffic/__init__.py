"""Shares one MCP server or HTTP API among many episodes, so that none pays for the others' calls."""
