"""The engine for agents that implement the Agent Client Protocol (ACP)."""

from mouse_harness.engines.acp.engine import AcpEngine

__all__ = ["AcpEngine"]
