"""The tools that a model can call: the `Tool` protocol, the registry, the executor and the built-in tools."""
