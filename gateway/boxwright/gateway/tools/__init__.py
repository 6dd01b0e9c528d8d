"""The tools for models, over REST and MCP."""
