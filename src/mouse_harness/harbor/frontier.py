"""FrontierHarness Eval as a Harbor job, with stock OpenCode on the same model as the control."""

import os
from typing import Any

from mouse_harness.engines.opencode.binary import TESTED_VERSIONS
from mouse_harness.harbor.model_routing import ModelRoute, resolve_route
from mouse_harness.harbor.settings import AgentSettings, parse_settings

DEFAULT_MODEL = "fireworks_ai/accounts/fireworks/models/kimi-k3"  # the model of the published runs
TERMINAL_BENCH_TASKS = """
    build-cython-ext chess-best-move code-from-image constraints-scheduling db-wal-recovery dna-insert extract-elf
    gcode-to-text git-leak-recovery kv-store-grpc largest-eigenval log-summary-date-ranges merge-diff-arc-agi-task
    modernize-scientific-stack multi-source-data-merger openssl-selfsigned-cert polyglot-c-py regex-log
    sanitize-git-repo sqlite-db-truncate vulnerable-secret
"""
DEEP_SWE_TASKS = """
    anko-typed-variable-bindings arktype-json-schema-refs-dependencies expr-try-catch-errors
    fastapi-deprecation-response-headers httpx-multipart-response-parsing katex-multicolumn-array-spans
    meriyah-explicit-resource-declarations python-statemachine-state-data-scoping scc-bounded-memory-spilling
"""


def _select_tasks(dataset: str, task_names: str) -> dict[str, Any]:
    return {"name": dataset, "task_names": [f"*/{name}" for name in task_names.split()]}


DATASETS: dict[str, list[dict[str, Any]]] = {
    "v1.0": [
        _select_tasks("terminal-bench/terminal-bench-2-1", TERMINAL_BENCH_TASKS),
        _select_tasks("datacurve/deep-swe-1-1", DEEP_SWE_TASKS),
    ],
    "v1.1": [{"name": "frontier-harness-eval/frontier-harness-eval", "ref": "v1.1.0"}],
}


def build_job_config(version: str, model: str, settings: dict[str, Any], *, include_control: bool) -> dict[str, Any]:
    """Return the Harbor job configuration for dataset `version`. It references the API key only by variable name."""
    agent_settings = parse_settings(settings)
    route = resolve_route(model, os.environ.get, agent_settings.base_url)
    route.validate_connection_settings()
    agents = [{"import_path": "mouse_harness.harbor:MouseAgent", "model_name": model, "kwargs": settings}]
    if include_control:
        agents.append(_build_control_agent(route, agent_settings))
    return {"agents": agents, "datasets": DATASETS[version]}


def _build_control_agent(route: ModelRoute, settings: AgentSettings) -> dict[str, Any]:
    kwargs = {"version": TESTED_VERSIONS[0]}
    if settings.reasoning_effort:
        kwargs["reasoning_effort"] = settings.reasoning_effort
    env = {}
    if route.key_source_variable:
        env[route.key_variable] = f"${{{route.key_source_variable}}}"
    return {
        "name": "opencode",
        "model_name": route.model,
        "kwargs": kwargs,
        "env": env,
        "base_url": route.override_url,
        "extra_allowed_hosts": [route.hostname] if route.hostname else [],
    }
