"""Explains the outcome of a run."""

from mouse_harness.events import Finding, Limits, Outcome, Result
from mouse_harness.gate.report import GateReport
from mouse_harness.gate.verdict import apply_report
from mouse_harness.util.text import format_name_list


def explain_outcome(result: Result, report: GateReport | None, limits: Limits) -> None:
    """Fill in `result` from `report`, which is None if the final tree was not evaluated."""
    result.reason = _get_reason(result.outcome, limits)
    if report is None:
        result.not_verified = ["The run stopped before its latest work was checked or audited."]
        return
    apply_report(result, report)
    if report.is_change_missing and report.has_changes:
        result.reason += " Nothing changed after the last instruction."
    elif report.is_change_missing:
        result.reason += " Nothing in the workspace changed; for work outside it, see --allow-no-change."


def create_late_change_finding(paths: list[str]) -> Finding:
    message = f"Changed after the checks had run, as by a background job: {format_name_list(paths)}"
    remedy = "`mouse resume` evaluates the files as they are now."
    return Finding("unverified", message, paths[0], remedy=remedy, code="changed_after_checks")


def _get_reason(outcome: Outcome, limits: Limits) -> str:
    return {
        Outcome.SATISFIED: "The evidence says that the task is done.",
        Outcome.NEEDS_REVIEW: "The worker has finished, but the findings need a person's review.",
        Outcome.BLOCKED: "Tests or their configuration were deleted or disabled.",
        Outcome.GAVE_UP: "The agent said twice that it cannot do part of the task.",
        Outcome.ABORTED: "The run was stopped.",
        Outcome.STALLED: f"Rounds without progress reached {limits.non_progress_rounds} (--non-progress-rounds).",
        Outcome.WALL_CLOCK: f"Too little of the {limits.max_wall_sec:g} s was left to continue (--max-wall-sec).",
        Outcome.STEP_BUDGET: f"The limit of {limits.max_steps} steps was reached (--max-steps).",
        Outcome.COST_BUDGET: f"The limit of ${limits.max_cost or 0:g} was reached (--max-cost).",
    }[outcome]
