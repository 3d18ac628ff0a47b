import json
import re

import httpx2
import pytest

from support.project import wait_until


class ServerProcess:
    """A real `mouse serve` process on an ephemeral port, and an HTTP client that sends its token."""

    def __init__(self, project, *args):
        self.process = project.start_mouse("serve", "--port", 0, *args)
        self.url = re.search(r"http://\S+", self.process.stdout.readline())[0]
        self.token = self.process.stdout.readline().split()[-1]
        headers = {"Authorization": f"Bearer {self.token}"}
        # The server speaks plain HTTP, and `verify=False` avoids loading the CA bundle.
        self.client = httpx2.Client(base_url=self.url, headers=headers, timeout=60, verify=False)

    def get_status_code(self, path="/api/runs", **headers):
        return self.client.get(path, headers=headers).status_code

    def post_json(self, subpath="", **body):
        """POST `body` to `subpath` under /api/runs."""
        return self.client.post(f"/api/runs{subpath}", json=body)

    def start_run(self, task="Write a.txt.", **options):
        """Start a run and return its id."""
        response = self.post_json(task=task, **options)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def get_run(self, run_id):
        return self.client.get(f"/api/runs/{run_id}").json()

    def list_runs(self):
        return self.client.get("/api/runs").json()

    def wait_for_question(self, run_id):
        return wait_until(lambda: self.get_run(run_id)["questions"])[0]

    def answer_question(self, run_id, question, allow):
        return self.post_json(f"/{run_id}/permissions/{question['id']}", allow=allow)

    def read_events(self, run_id, last_event_id=None):
        """Read the event stream of `run_id` to its end, and return (event id, record) pairs."""
        headers = {} if last_event_id is None else {"Last-Event-ID": str(last_event_id)}
        stream_text = self.client.get(f"/api/runs/{run_id}/events", headers=headers).text
        matches = re.findall(r"id: (\d+)\ndata: (.*)\n\n", stream_text)
        return [(int(event_id), json.loads(data)) for event_id, data in matches]

    def stop_server(self):
        """Terminate the server and return its standard error."""
        self.client.close()
        self.process.terminate()
        return self.process.communicate(timeout=30)[1]


@pytest.fixture
def server_factory(project):
    """Yield a function that starts a `ServerProcess`. Each server must exit without writing to standard error."""
    servers = []

    def start_server(*args):
        server = ServerProcess(project, *args)
        servers.append(server)
        return server

    yield start_server
    for server in servers:
        if server.process.returncode is None:
            assert server.stop_server() == ""
