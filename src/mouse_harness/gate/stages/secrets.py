"""The stage that reports a secret which the worker destroyed, committed, or put into a file that cannot be exported."""

import os

from mouse_harness.checks.tree_spec import create_clean_spec
from mouse_harness.config.secrets import MASK
from mouse_harness.events import Finding
from mouse_harness.execution.git import try_run_git
from mouse_harness.gate.baseline_comparison import find_new_failures
from mouse_harness.gate.context import GateContext
from mouse_harness.gate.report import GateReport, GateRequest
from mouse_harness.workspace.secret_discovery import (
    list_paths_with_secrets,
    load_original_secrets,
    select_uncommitted_texts,
)
from mouse_harness.workspace.snapshot_store import Change


async def inspect_secrets(context: GateContext, request: GateRequest, report: GateReport) -> GateReport:
    await load_original_secrets(context.change_tracker, context.secrets)
    if not context.secrets.has_secrets:
        return report
    findings = [*await _find_overwritten_secrets(context), *await _find_committed_secrets(context)]
    if request.is_exported:
        findings += await _find_required_files_with_secrets(context, report)
    return report.add_findings(findings)


async def _find_overwritten_secrets(context: GateContext) -> list[Finding]:
    """Report each file that gained a mask and lost a secret."""
    tracker = context.change_tracker
    paths = [change.path for change in await tracker.list_agent_changes() if change.status == "modified"]
    new_contents = await tracker.store.read_files(tracker.state.latest_snapshot, paths)
    masked_paths = [path for path, content in new_contents.items() if MASK.encode() in content]
    findings = []
    for path, old_content in (await tracker.store.read_files(tracker.state.start_snapshot, masked_paths)).items():
        old_text = os.fsdecode(old_content)
        new_text = os.fsdecode(new_contents[path])
        lost_secret_count = context.secrets.count_secrets(old_text) - context.secrets.count_secrets(new_text)
        if lost_secret_count > 0 and new_text.count(MASK) > old_text.count(MASK):
            message = f"{path} has the mask {MASK} in place of a real secret"
            remedy = "Restore the file with `mouse undo --ignored`"
            findings.append(Finding("unverified", message, path, remedy=remedy, code="secret_overwritten"))
    return findings


async def _find_committed_secrets(context: GateContext) -> list[Finding]:
    """Report a secret in a commit that the worker created."""
    tracker = context.change_tracker
    start_head = tracker.state.start_snapshot.head
    head = tracker.state.latest_snapshot.head
    if not head or head == start_head:
        return []
    revisions = f"{start_head}..{head}" if start_head else head
    options = ["--patch", "--format=%B", "--no-ext-diff", "--no-textconv", "--no-color", "--no-show-signature"]
    history = await try_run_git("log", *options, revisions, "--", cwd=tracker.root)
    if not await select_uncommitted_texts(tracker, context.secrets.find_secrets(history or "")):
        return []
    message = f"A commit in {revisions} contains a secret"
    return [Finding("unverified", message, remedy="Rewrite the commit before you push", code="secret_committed")]


async def _find_required_files_with_secrets(context: GateContext, report: GateReport) -> list[Finding]:
    """Report the files that a commit or a patch omits because of a secret, unless the work is complete without them."""
    paths = await list_paths_with_secrets(context.change_tracker, context.secrets)
    changes = [change for change in await context.change_tracker.list_agent_changes() if change.path in paths]
    if all(change.status == "added" for change in changes) and not await _do_checks_fail(context, report, changes):
        return []
    remedy = "Read the value from the environment instead"
    return [
        Finding(
            "unverified",
            f"{path} contains a secret, so a commit or patch omits a part of the change",
            path,
            remedy=remedy,
            code="secret_in_required_file",
        )
        for path in paths
    ]


async def _do_checks_fail(context: GateContext, report: GateReport, omitted_changes: list[Change]) -> bool:
    """Return whether a check has a new failure without `omitted_changes`."""
    if not (omitted_changes and report.check_runs):
        return False
    tree_spec = await create_clean_spec(context.change_tracker, omitted_changes)
    results = await context.executor.run_checks(list(report.check_runs), tree_spec)
    test_mapping = (await context.analyzer.analyze_diff()).test_mapping
    return any(find_new_failures(run, results.runs[check], test_mapping) for check, run in report.check_runs.items())
