"""The built-in engine, which calls a model provider directly and executes the tool calls."""
