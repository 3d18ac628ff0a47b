"""A script that answers the worker and the validator from separate lists of replies."""

import json

from support.model import ShellCall

HIDDEN_SCRIPT = "grep -qx 42 a.txt"
WRITE_HIDDEN_FILE = ShellCall(f"mkdir acceptance; echo '{HIDDEN_SCRIPT}' > acceptance/answer.sh")
ANSWER_CHECK = {"name": "answer", "requirement": 1, "command": "sh acceptance/answer.sh", "description": "It is exact"}


def create_plan(*checks, kind="add"):
    return {"requirements": [{"text": "a.txt holds the answer", "kind": kind}], "checks": list(checks)}


def is_validator_request(body):
    return "independent validator" in str(body["messages"][0]["content"])


class TwoRoleScript:
    """The last reply of each list repeats. A dictionary is sent as a JSON block, and a function is called for it."""

    def __init__(self, worker_replies, validator_replies):
        self.replies = {"worker": worker_replies, "validator": validator_replies}
        self.requests = {"worker": [], "validator": []}

    def __call__(self, body):
        role = "validator" if is_validator_request(body) else "worker"
        self.requests[role].append(body)
        reply = self.replies[role][: len(self.requests[role])][-1]
        reply = reply() if callable(reply) else reply
        return f"```json\n{json.dumps(reply)}\n```" if isinstance(reply, dict) else reply

    def get_sent_text(self, role):
        return json.dumps(self.requests[role])
