"""The HTTP API, tested against the real server and the scripted model."""

import json
import socket
import stat
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2

from support.model import NoResponse, ShellCall, format_audit_reply
from support.project import Project, is_running, wait_until
from support.traces import build_result, build_step_events, write_trace

AUDIT_REPLY = format_audit_reply("[done] a.txt is written: a.txt")
WRITE_FILE_CALL = ShellCall("echo a > a.txt")
CONCURRENT_RUN_COUNT = 6
FORBIDDEN_FIELDS = (
    "log",
    "configHome",
    "opencodeBin",
    "onFinish",
    "agentCommand",
    "baseUrl",
    "yolo",
    "check",
    "profile",
)
INVALID_BODIES = (
    b"",
    b"[]",
    b"{",
    b"\xff",
    b"[" * 100_000,
    b'{"task": " "}',
    b'{"task": "\\ud800"}',
    b'{"\\ud800": 1}',
    b'{"task": "t", "maxSteps": 0}',
    b'{"task": "t", "maxCost": NaN}',
)


def test_run_accepts_answers_and_instructions_and_streams_events(project, model, server_factory):
    project.write_policy(permissions={"bash": {"touch *": "ask"}})
    audit_reply = format_audit_reply("[done] 1. a.txt: a.txt", "[done] 2. c.txt: c.txt")
    script = [
        ShellCall("touch no.txt"),
        ShellCall("touch a.txt; env"),
        "Done.",
        ShellCall("echo c > c.txt"),
        audit_reply,
    ]
    model_server = model(script)
    server = server_factory()
    run_id = server.start_run(maxSteps=50)

    first_question = server.wait_for_question(run_id)
    assert first_question["subject"] == "touch no.txt"
    assert server.answer_question(run_id, first_question, allow="yes").status_code == 400
    assert server.answer_question(run_id, first_question, allow=False).status_code == 200
    assert server.answer_question(run_id, first_question, allow=True).status_code == 409
    assert run_id in server.post_json(task="A second task.").json()["error"]
    assert server.post_json(f"/{run_id}/resume").status_code == 409
    instruction = f"Write c.txt for {server.token}."
    assert server.post_json(f"/{run_id}/instructions", instruction=instruction).status_code == 202
    server.answer_question(run_id, server.wait_for_question(run_id), allow=True)

    events = server.read_events(run_id)
    records = project.read_trace()
    assert events == list(enumerate(records, 1))
    question_ids = [record["id"] for record in records if record["type"] == "mouse.ask"]
    assert question_ids.count(first_question["id"]) == 1
    assert records[0]["limits"]["maxSteps"] == 50
    assert server.read_events(run_id, last_event_id=5) == events[5:]
    assert server.read_events(run_id, last_event_id=len(events)) == []

    assert server.get_run(run_id)["ending"] == records[-1]
    assert [(run["id"], run["status"]) for run in server.list_runs()] == [(run_id, "satisfied")]
    assert sorted(path.name for path in project.path.glob("*.txt")) == ["a.txt", "c.txt"]
    assert "c.txt" in server.client.get(f"/api/runs/{run_id}/report").text
    assert server.post_json(f"/{run_id}/stop").status_code == 409

    transmitted_text = json.dumps([events, model_server.requests])
    assert "PATH=" in transmitted_text
    assert "MOUSE_SERVE_TOKEN" not in transmitted_text
    assert server.token not in transmitted_text


def test_run_is_resumable_after_stop_request_and_server_shutdown(project, model, server_factory):
    model_server = model([NoResponse(), ShellCall("echo $$ > pid; exec sleep 600"), WRITE_FILE_CALL, AUDIT_REPLY])
    server = server_factory()
    run_id = server.start_run()
    wait_until(lambda: model_server.requests)

    with server.client.stream("GET", f"/api/runs/{run_id}/events") as response:
        next(response.iter_lines())
    assert server.get_run(run_id)["status"] == "running"  # the disconnect did not stop it
    assert server.post_json(f"/{run_id}/stop").json()["status"] == "aborted"
    assert server.post_json(f"/{run_id}/resume", maxSteps=9).json()["status"] == "running"

    pid_file = project.path / "pid"
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text())
    with server.client.stream("GET", f"/api/runs/{run_id}/events") as response:
        server.process.terminate()
        assert '"outcome":"aborted"' in response.read().decode().splitlines()[-2]
    assert server.stop_server() == ""
    assert server.process.returncode == 0
    assert not is_running(pid)
    assert project.run_mouse("resume").returncode == 0


def test_concurrent_runs_stream_every_event_despite_blocked_clients(tmp_path, model, server_factory):
    def create_reply(request_body):
        call_count = sum(message["role"] == "tool" for message in request_body["messages"])
        return ShellCall(f"echo {call_count} > a.txt; seq 3000") if call_count < 4 else AUDIT_REPLY

    model(create_reply)
    workspaces = [Project(tmp_path / f"workspace{index}").path for index in range(CONCURRENT_RUN_COUNT)]
    server = server_factory(*(f"--workspace={workspace}" for workspace in workspaces))
    assert "`workspace` is required" in server.post_json(task="Write a.txt.").json()["error"]

    def collect_events_and_trace(workspace):
        run_id = server.start_run(workspace=str(workspace))
        with server.client.stream("GET", f"/api/runs/{run_id}/events"):  # a client that never reads
            events = server.read_events(run_id)
        trace_lines = Path(server.get_run(run_id)["trace"]).read_text().splitlines()
        return events, [json.loads(line) for line in trace_lines]

    with ThreadPoolExecutor(CONCURRENT_RUN_COUNT) as pool:
        for events, records in pool.map(collect_events_and_trace, workspaces):
            assert events == list(enumerate(records, 1))
            assert records[-1]["outcome"] == "satisfied"
            assert records[-1]["totalSteps"] == 5


def test_server_shuts_down_cleanly_when_client_stops_reading(project, server_factory):
    write_trace(project.path, *build_step_events("seq", "x" * 100_000) * 200, build_result(), run_id="large")
    server = server_factory()

    with server.client.stream("GET", "/api/runs/large/events"):
        server.process.terminate()
        assert server.process.wait(20) == 0

    assert server.stop_server() == ""


def test_auth_middleware_rejects_invalid_token_host_and_origin(project, server_factory):
    server = server_factory("--allow-host", "proxy.example")
    port = server.url.rpartition(":")[2]
    write_trace(project.path, build_result(), run_id="r1")
    protected_paths = ["/api/runs", "/api/workspaces", "/api/page", "/api/page/r1", "/api/nonexistent"]
    protected_paths += [f"/api/runs/r1{suffix}" for suffix in ("", "/events", "/report", "/stop", "/resume")]

    for path in protected_paths:
        for authorization in ("", "Bearer", f"Bearer {server.token}x", server.token, f"Basic {server.token}"):
            assert server.get_status_code(path, Authorization=authorization) == 401
    assert server.get_status_code("/", Authorization="") == 200

    for host in ("other.example", f"localhost.other.example:{port}", "other.example@localhost", "localhost/x", "["):
        assert server.get_status_code(Host=host) == 403
        assert server.get_status_code("/", Host=host) == 403

    for origin in ("http://other.example", f"http://other.example:{port}", "null", "http://localhost:1", ""):
        assert server.get_status_code(Origin=origin) == 403
    assert server.get_status_code(Origin=server.url) == 200
    assert server.get_status_code(Host="localhost:9", Origin="http://localhost:9") == 200
    assert server.get_status_code(Host="proxy.example", Origin="https://proxy.example") == 200


def test_api_rejects_runs_and_paths_outside_served_workspaces(project, tmp_path, server_factory):
    served_run = write_trace(project.path, build_result(), run_id="served")
    write_trace(tmp_path / "other", build_result(), run_id="foreign")
    write_trace(Path(f"{tmp_path}-repo"), build_result(), run_id="colliding")  # maps to the same trace directory
    (project.path / "link").symlink_to(tmp_path)
    (project.path / "subdirectory").mkdir()
    server = server_factory()

    assert [run["id"] for run in server.list_runs()] == ["served"]
    encoded_trace_path = str(served_run.trace).replace("/", "%2F")
    for run_id in ("foreign", "colliding", "serve", "..%2Fx", "%00", "x" * 5000, encoded_trace_path):
        assert server.get_status_code(f"/api/runs/{run_id}") == 404
    for workspace in (str(tmp_path), "..", "link", "subdirectory", "/\0"):
        assert server.post_json(task="t", workspace=workspace).status_code == 403


def test_api_rejects_invalid_and_oversized_requests(project, server_factory):
    write_trace(project.path, build_result(), run_id="r1")
    server = server_factory()

    assert server.get_status_code("/api/runs/r1/events?after=x") == 400
    for field in FORBIDDEN_FIELDS:
        assert field in server.post_json(task="t", **{field: "x"}).json()["error"]
        assert field in server.post_json("/r1/resume", **{field: "x"}).json()["error"]
    for body in INVALID_BODIES:
        assert server.client.post("/api/runs", content=body).status_code == 400
    assert "--model" in server.post_json(task="t").json()["error"]
    assert server.post_json(task="x" * 1_000_001).status_code == 413
    chunked_body = iter([b" " * 600_000] * 2)
    assert server.client.post("/api/runs", content=chunked_body).status_code == 413


def test_serve_command_reports_usage_error_when_port_is_in_use(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = project.run_mouse("serve", "--port", listener.getsockname()[1])

    assert process.returncode == 2
    assert len(process.stderr.splitlines()) == 1


def test_server_base_url_is_not_used_for_another_provider(model, server_factory):
    default_provider = model([WRITE_FILE_CALL, AUDIT_REPLY])
    requested_provider = model([WRITE_FILE_CALL, AUDIT_REPLY])
    server = server_factory("--model", "ollama/m", "--base-url", default_provider.url)

    server.read_events(server.start_run(model="local/scripted"))

    assert len(default_provider.requests) == 0
    assert len(requested_provider.requests) == 2


def test_start_request_is_forbidden_when_it_disables_the_server_validator(server_factory):
    server = server_factory("--validator-model", "local/reviewer")

    response = server.post_json(task="Write a.txt.", validatorModel="off")

    assert response.status_code == 403
    assert server.list_runs() == []


def test_start_request_creates_no_run_when_cost_limit_has_no_model_price(model, server_factory):
    model(["Done."])
    server = server_factory()

    response = server.post_json(task="Write a.txt.", maxCost=1)

    assert response.status_code == 400
    assert "price" in response.json()["error"]
    assert server.list_runs() == []


def test_serve_command_does_not_replace_regular_file_at_socket_path(project):
    project.write_files({"file": "user data"})

    process = project.run_mouse("serve", "--socket", "file")

    assert process.returncode == 2
    assert (project.path / "file").read_text() == "user data"


def test_unix_socket_server_replaces_stale_socket_and_requires_configured_token(project, monkeypatch):
    token = "configured-test-token"
    monkeypatch.setenv("MOUSE_SERVE_TOKEN", token)
    with tempfile.TemporaryDirectory() as directory:  # `tmp_path` can exceed the length limit of a socket path
        socket_path = Path(directory, "s")
        with socket.socket(socket.AF_UNIX) as stale_socket:
            stale_socket.bind(str(socket_path))
        transport = httpx2.HTTPTransport(uds=str(socket_path), verify=False)
        client = httpx2.Client(transport=transport, base_url="http://localhost")
        with client, project.start_mouse("serve", "--socket", socket_path) as process:
            try:
                assert str(socket_path) in process.stdout.readline()
                assert stat.S_IMODE(socket_path.stat().st_mode) == 0o600
                assert client.get("/api/runs").status_code == 401
                assert client.get("/api/runs", headers={"Authorization": f"Bearer {token}"}).json() == []
            finally:
                process.terminate()
            assert token not in process.stdout.read()
        assert not socket_path.exists()


def test_serve_command_prints_install_hint_when_extra_is_missing():
    code = "import sys; sys.modules['uvicorn'] = None; from mouse_harness.cli import main; main(['serve'])"

    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert process.returncode == 1
    assert len(process.stderr.splitlines()) == 1
    assert ".[serve]" in process.stderr
