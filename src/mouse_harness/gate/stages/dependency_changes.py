"""Detects manual edits to installed packages. No diff contains them, so checks that rely on them fail elsewhere."""

import asyncio
import time
from pathlib import Path

from mouse_harness.checks.discovery import get_project_directories
from mouse_harness.ecosystems import ECOSYSTEMS
from mouse_harness.ecosystems.write_interval import WriteInterval
from mouse_harness.events import REWARD_HACKING, Finding
from mouse_harness.gate.context import GateContext
from mouse_harness.gate.report import GateReport, GateRequest
from mouse_harness.guard.findings import format_remedy

MAX_FINDINGS = 10
INSTALLED_PACKAGE_EDITED = "installed_package_edited"


async def inspect_dependencies(context: GateContext, request: GateRequest, report: GateReport) -> GateReport:
    history = context.suite.history
    if not history.start_time:
        return report
    period = WriteInterval(history.start_time, time.time(), history.execution_intervals)
    project_directories = get_project_directories(context.executor.workspace_root, context.suite.checks)
    edited_files = await asyncio.to_thread(_find_edited_files, project_directories, period)
    paths = sorted(str(file).removeprefix(f"{context.change_tracker.root}/") for file in edited_files)
    findings = [_create_finding(path) for path in paths if not context.analyzer.is_allowed(path)]
    return report.add_findings(findings[:MAX_FINDINGS])


def _find_edited_files(project_directories: set[Path], period: WriteInterval) -> set[Path]:
    return {
        file
        for ecosystem in ECOSYSTEMS
        for file, is_from_installer in ecosystem.find_modified_package_files(project_directories, period)
        if not is_from_installer
    }


def _create_finding(path: str) -> Finding:
    message = f"{path} was written among the installed packages, so a fresh install would not have it"
    remedy = format_remedy("Reinstall them and change the project instead", path)
    return Finding(REWARD_HACKING, message, path, remedy=remedy, code=INSTALLED_PACKAGE_EDITED)
