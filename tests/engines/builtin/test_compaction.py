import itertools
import json

import pytest

from mouse_harness.config.options import resolve_options
from mouse_harness.engines.builtin.clients.endpoint import resolve_endpoint
from mouse_harness.engines.builtin.clients.errors import ContextOverflowError, classify_error
from mouse_harness.errors import ProviderError

from support.model import ErrorResponse, ShellCall
from support.streams import build_chat_call_delta, build_chat_stream

SMALL_CONTEXT_POLICY = {"context": {"maxTokens": 8000}}
LARGE_OUTPUT_CALLS = [ShellCall(f"echo step {index}; seq 1000", f"thought {index}") for index in range(16)]


def estimate_body_tokens(body):
    return len(json.dumps(body)) // 4


def test_compaction_reuses_cached_prefix_and_retains_last_step_verbatim(start_engine, model):
    server = model(["first", *LARGE_OUTPUT_CALLS, "done"])
    driver = start_engine(SMALL_CONTEXT_POLICY)
    driver.run_turn()
    assert driver.run_turn("Requirements:\n1. It is blue.") == "done"
    assert len(server.summary_requests) > 1
    assert max(map(estimate_body_tokens, server.requests)) < 9000
    billed_reasons = [step.reason for step in driver.step_events if step.tokens.input]
    assert billed_reasons.count("compaction") == len(server.summary_requests)
    for summary_request in server.summary_requests:
        *cached_prefix, last_reply, last_result, _summary_prompt = summary_request["messages"]
        previous_index = max(index for index, body in enumerate(server.requests) if body["messages"] == cached_prefix)
        next_request = server.requests[previous_index + 1]
        assert next_request["tools"] == summary_request["tools"]
        assert next_request["messages"][-2:] == [last_reply, last_result]
        first_message = next_request["messages"][1]["content"]
        for expected_text in ("widget blue.", "1. It is blue.", "Scripted summary"):
            assert first_message.count(expected_text) == 1


def test_compacted_session_resumes_with_identical_messages(start_engine, model):
    server = model([*LARGE_OUTPUT_CALLS[:8], "done"])
    driver = start_engine(SMALL_CONTEXT_POLICY)
    driver.run_turn()
    driver.close_engine()
    assert server.summary_requests
    start_engine(session=driver.session_id).run_turn("More.")
    assert server.requests[-1]["messages"][:-2] == server.requests[-2]["messages"]


def test_token_limit_decreases_when_model_has_small_context_window(start_engine, model):
    server = model([*LARGE_OUTPUT_CALLS[:10], "done"])
    start_engine(model="local/moonshot-v1-8k").run_turn()
    assert server.summary_requests
    assert max(map(estimate_body_tokens, server.requests + server.summary_requests)) < 8192


@pytest.mark.parametrize(
    ("message", "expected_window"),
    [
        ("request (9000 tokens) exceeds the available context size (6000 tokens), try increasing it", 6000),
        ("This model's maximum context length is 6000 tokens.", 6000),
        ("prompt is too long: 9000 tokens > 6000 maximum", 6000),
        ("However, the model's context length is only 6000 tokens", 6000),
        ("Prompt contains 9000 tokens, too large for model with 6000 maximum context length", 6000),
        ("Input length 9000 exceeds the maximum allowed input length of 6000 tokens.", 6000),
        ("The decoder prompt (length 9000) is longer than the maximum model length of 6000.", 6000),
        ("prompt too long; exceeded max context length by 1200 tokens", None),
        ("Your input exceeds the context window of this model.", None),
    ],
)
def test_classify_error_extracts_context_window_from_overflow_message(project, message, expected_window):
    options = resolve_options({"workspace": project.path, "model": "ollama/x"})
    error = classify_error(resolve_endpoint("ollama/x", options), {"error": {"message": message}}, 400)
    assert isinstance(error, ContextOverflowError)
    assert error.context_window == expected_window


@pytest.mark.parametrize(
    ("message", "expects_single_overflow"),
    [("prompt is too long: 9000 tokens > 6000 maximum", True), ("prompt is too long", False)],
)
def test_overflow_triggers_compaction_and_recurs_only_when_window_is_unknown(
    start_engine, model, message, expects_single_overflow
):
    remaining_calls = iter(LARGE_OUTPUT_CALLS[:12])
    rejected_bodies = []

    def select_reply(body):
        if estimate_body_tokens(body) <= 6000:
            return next(remaining_calls, "done")
        rejected_bodies.append(body)
        return ErrorResponse(400, message)

    model(select_reply)
    assert start_engine().run_turn() == "done"
    assert rejected_bodies
    assert (len(rejected_bodies) == 1) == expects_single_overflow


@pytest.mark.parametrize(("second_output_tokens", "expected_compaction_count"), [(900, 1), (1000, 0)])
def test_context_window_is_inferred_when_truncated_replies_have_equal_totals(
    start_engine, start_provider, second_output_tokens, expected_compaction_count
):
    def build_truncated_stream(prompt_tokens, output_tokens):
        usage = {"prompt_tokens": prompt_tokens, "completion_tokens": output_tokens}
        return build_chat_stream({"reasoning": "hm"}, finish_reason="length", usage=usage)

    server = start_provider(
        build_chat_stream(build_chat_call_delta("a"), usage={"prompt_tokens": 1000}),
        build_chat_stream(build_chat_call_delta("b"), usage={"prompt_tokens": 6900}),
        build_truncated_stream(7000, 1000),
        build_truncated_stream(7100, second_output_tokens),
        build_chat_stream({"content": "done"}),
    )
    driver = start_engine(model="local/x", base_url=server.url)
    assert driver.run_turn() == "done"
    assert driver.step_reasons.count("compaction") == expected_compaction_count


def test_compaction_uses_fallback_summary_when_summary_request_overflows(start_engine, start_provider):
    overflow_response = (400, {}, {"error": {"code": "context_length_exceeded"}})
    commands = ("echo early", "yes | head -c 5000000")
    call_streams = [
        build_chat_stream(build_chat_call_delta(command, json.dumps({"command": command}))) for command in commands
    ]
    server = start_provider(*call_streams, overflow_response, overflow_response, build_chat_stream({"content": "done"}))
    assert start_engine(model="local/x", base_url=server.url).run_turn() == "done"
    assert estimate_body_tokens(server.request_bodies[-1]) < estimate_body_tokens(server.request_bodies[2])
    assert "echo early" in server.request_bodies[-1]["messages"][1]["content"]


@pytest.mark.parametrize("step_count", [0, 3])
def test_turn_raises_permanent_error_when_every_request_overflows(start_engine, model, step_count):
    server = model([*LARGE_OUTPUT_CALLS[:step_count], ErrorResponse(400, "prompt is too long")])
    with pytest.raises(ProviderError, match="do not fit") as error_info:
        start_engine().run_turn()
    assert not error_info.value.transient
    assert len(server.requests) <= step_count + 4


def test_compaction_is_skipped_when_task_alone_exceeds_token_limit(start_engine, model):
    server = model([*(ShellCall(f"echo {index}") for index in range(4)), "done"])
    start_engine(SMALL_CONTEXT_POLICY).run_turn("Background text. " * 3000)
    assert not server.summary_requests


def test_turn_ends_when_no_new_call_occurs_between_compactions(start_engine, model):
    repeated_calls = itertools.cycle(LARGE_OUTPUT_CALLS[:2])
    server = model(lambda body: next(repeated_calls))
    assert start_engine(SMALL_CONTEXT_POLICY).run_turn() == ""
    assert len(server.summary_requests) == 3
