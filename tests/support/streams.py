"""Build response streams in each provider's format, as its API reference specifies."""

import json


def build_chat_stream(*deltas, finish_reason="stop", usage=None):
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    final_chunk = {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}
    return [*chunks, final_chunk, {"choices": [], "usage": usage}, "data: [DONE]"]


def build_chat_call_delta(id, arguments='{"command": "echo hi"}', name="bash", index=0, **extra_fields):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": id, "function": function, **extra_fields}]}


def build_messages_stream(*blocks, stop_reason="end_turn", usage=None):
    """Build a Messages API stream. Each of `blocks` is a content block followed by its deltas."""
    events = [{"type": "message_start", "message": {"usage": usage or {"input_tokens": 5}}}, {"type": "ping"}]
    for index, (start, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    output_usage = {"output_tokens": 100, "output_tokens_details": {"thinking_tokens": 60}, "input_tokens": None}
    return [
        *events,
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": output_usage},
        {"type": "message_stop"},
    ]


def build_text_block(text):
    return [{"type": "text", "text": ""}, {"type": "text_delta", "text": text}]


def build_thinking_block(thinking, signature):
    deltas = [{"type": "thinking_delta", "thinking": character} for character in thinking]
    return [{"type": "thinking", "thinking": ""}, *deltas, {"type": "signature_delta", "signature": signature}]


def build_tool_block(id, name="bash", **arguments):
    deltas = [{"type": "input_json_delta", "partial_json": character} for character in json.dumps(arguments)]
    return [{"type": "tool_use", "id": id, "name": name, "input": {}}, *deltas]


def build_responses_stream(*items, status="completed", usage=None):
    item_events = [{"type": "response.output_item.done", "item": item} for item in items]
    return [*item_events, {"type": f"response.{status}", "response": {"status": status, "usage": usage}}]


def build_message_item(text):
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def build_call_item(id, name="bash", **arguments):
    return {"type": "function_call", "id": "fc_1", "call_id": id, "name": name, "arguments": json.dumps(arguments)}
