"""A custom engine that replays a script, for testing the loop through the library."""

import mouse_harness as mouse
from mouse_harness.events import StepEnd, Tokens, ToolEnd


class ScriptedEngine:
    """Replay `turns`. Each is an exception to raise, or a list of shell commands followed by the reply.

    The last reply repeats.
    """

    def __init__(self, *turns):
        self.turns = turns
        self.requests = []

    async def open(self, host):
        self.host = host
        return "scripted"

    async def turn(self, request):
        self.requests.append(request)
        turn = self.turns[: len(self.requests)][-1]
        if isinstance(turn, Exception):
            raise turn
        is_repeat = len(self.requests) > len(self.turns)
        commands = [] if is_repeat else turn[:-1]
        for command in commands:
            result = await self.host.processes.run(command, cwd=self.host.workspace, timeout=60, keep_children=True)
            self.host.emit(ToolEnd("call", "bash", {"command": command}, result.output, exit_code=result.code))
        self.host.emit(StepEnd(tokens=Tokens(input=10, cost=0.5)))
        return turn[-1]

    async def close(self):
        pass

    def run_task(self, project, task="Write a.txt.", **options):
        return mouse.run(task, workspace=project.path, engine=self, **options)
