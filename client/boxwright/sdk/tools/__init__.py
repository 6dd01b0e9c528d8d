"""Tools for a model, defined once, and offered over MCP and as OpenAI's and Anthropic's function definitions."""
