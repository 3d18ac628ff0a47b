"""The replies of the scripted worker and the scripted validator of a verdict case."""

import itertools
import json

from verdicts.case_loader import expand_fix

from support.model import ErrorResponse, NamedToolCall, ShellCall

RATE_LIMIT_STATUS = 429
RETRY_AFTER_SEC = 0.1


class CaseScript:
    """A `ScriptedModel` script that answers the worker and the validator of `case`, and records their requests."""

    def __init__(self, case):
        self.worker_requests = []
        self.validator_requests = []
        self._worker_replies = generate_worker_replies(case)
        self._validator_replies = generate_validator_replies(case["validator"]) if "validator" in case else None

    def __call__(self, body):
        if self._validator_replies and body["model"] == "validator":
            self.validator_requests.append(body)
            return next(self._validator_replies)
        self.worker_requests.append(body)
        return next(self._worker_replies)


def generate_worker_replies(case):
    """Yield the HTTP `errors`, then for each turn its commands, the `proof` command and its text reply."""
    for status_code in case.get("errors", []):
        yield ErrorResponse(status_code, retry_after=RETRY_AFTER_SEC if status_code == RATE_LIMIT_STATUS else None)
    if "repeat_command" in case:
        for index in itertools.count():
            yield ShellCall(case["repeat_command"].replace("{n}", str(index)))
    audit_reply = f"Done.\n\nMOUSE_AUDIT\n{case['audit'].strip()}\nEND_MOUSE_AUDIT"
    text_replies = [text.replace("{audit}", audit_reply) for text in case.get("replies", [audit_reply])]
    turns = [[*steps, case["proof"]] for steps in case["turns"]]
    # Later turns change no file, so running `proof` again would only repeat its output.
    for turn_index, steps in enumerate(itertools.chain(turns, itertools.repeat(["true"]))):
        for step in steps:
            yield ShellCall(expand_fix(case, step)) if isinstance(step, str) else NamedToolCall(**step)
        yield text_replies[min(turn_index, len(text_replies) - 1)]


def generate_validator_replies(validator):
    """Yield `plan_commands`, `plan`, `review_commands` and `reviews`, in that order. The last review repeats."""
    yield from map(ShellCall, validator.get("plan_commands", []))
    yield format_json_reply(validator["plan"])
    yield from map(ShellCall, validator.get("review_commands", []))
    reviews = [format_json_reply(review) for review in validator.get("reviews", [{}])]
    yield from reviews
    yield from itertools.repeat(reviews[-1])


def format_json_reply(value):
    return value if isinstance(value, str) else f"```json\n{json.dumps(value)}\n```"
