"""The client events that OpenAI's Realtime API accepts, and those of xAI's dialect."""

import re
from functools import partial
from typing import Any

from brisvox.testing._shapes import Check, MessageRefused, check, tagged, within

_MAX_ID = 32


def _call_id(value: Any, path: str) -> None:
    check(value, str, path)
    if len(value) > _MAX_ID:
        raise MessageRefused("string_above_max_length", f"'{path}' is longer than {_MAX_ID} characters")


def _item_id(value: Any, path: str) -> None:
    _call_id(value, path)
    if not re.fullmatch(r"[\w-]+", value, re.ASCII):
        raise MessageRefused("invalid_value", f"'{path}' may hold only letters, digits, underscores and dashes")


def _modalities(value: Any, path: str) -> None:
    if value not in (["audio"], ["text"]):
        raise MessageRefused("invalid_value", f"'{path}' must be ['audio'] or ['text']")


def _tool_choice(value: Any, path: str) -> None:
    check(
        value, {"auto", "none", "required"} if isinstance(value, str) else {"type!": {"function"}, "name!": str}, path
    )


def _max_tokens(value: Any, path: str) -> None:
    check(value, {"inf"} if isinstance(value, str) else within(int, 1, 4096), path)


def _truncation(value: Any, path: str) -> None:
    ratio = {"type!": {"retention_ratio"}, "retention_ratio!": float, "token_limits": {"post_instructions": int}}
    check(value, {"auto", "disabled"} if isinstance(value, str) else ratio, path)


def _language(value: Any, path: str) -> None:
    check(value, str, path)
    if not re.fullmatch("[a-z]{2}", value):
        raise MessageRefused("invalid_value", f"'{path}' must be an ISO 639-1 code")


def _transcription(value: Any, path: str) -> None:
    check(value, dict, path)
    plural = value.get("model") in ("gpt-transcribe", "gpt-live-transcribe")
    hints = {"languages": [_language], "keywords": [str]} if plural else {"language": _language}
    check(value, {"model": str, "prompt": str, "delay": str, **hints}, path)


_COMMON = {"id": _item_id, "object": {"realtime.item"}, "status": {"completed", "incomplete", "in_progress"}}


def _item(value: Any, path: str, call_id: Any = _call_id) -> None:
    kinds = {
        "message": {**_COMMON, "role!": {"user", "system", "assistant"}, "content!": [{"type!": str, "text!": str}]},
        "function_call": {**_COMMON, "call_id!": call_id, "name!": str, "arguments!": str},
        "function_call_output": {**_COMMON, "call_id!": call_id, "output!": str},
    }
    tagged("type", kinds)(value, path)
    if value["type"] == "message":
        if not value["content"]:
            raise MessageRefused("invalid_value", f"'{path}.content' is empty")
        kind = "output_text" if value["role"] == "assistant" else "input_text"
        check(value["content"], [{"type": {kind}, "text": str}], f"{path}.content")


_FORMAT = tagged("type", {"audio/pcm": {"rate!": {24000}}, "audio/pcmu": {}, "audio/pcma": {}})
_RESPONDING = {"create_response": bool, "interrupt_response": bool}
_SERVER_VAD = {
    **_RESPONDING,
    "threshold": within(float, 0, 1),
    "prefix_padding_ms": int,
    "silence_duration_ms": int,
    "idle_timeout_ms?": int,
}
_SEMANTIC_VAD = {**_RESPONDING, "eagerness": {"low", "medium", "high", "auto"}}
_TURN_DETECTION = tagged("type", {"server_vad": _SERVER_VAD, "semantic_vad": _SEMANTIC_VAD})
_GENERATION = {
    "instructions": str,
    "output_modalities": _modalities,
    "tools": [{"type!": {"function"}, "name!": str, "description": str, "parameters": dict}],
    "tool_choice": _tool_choice,
    "max_output_tokens": _max_tokens,
    "parallel_tool_calls": bool,
    "reasoning": {"effort": {"none", "minimal", "low", "medium", "high", "xhigh"}},
    "prompt?": dict,
}
_SESSION = {
    **_GENERATION,
    "type!": {"realtime"},
    "model": str,
    "include?": [str],
    "tracing?": object,
    "truncation": _truncation,
    "audio": {
        "input": {
            "format": _FORMAT,
            "turn_detection?": _TURN_DETECTION,
            "transcription?": _transcription,
            "noise_reduction?": {"type!": {"near_field", "far_field"}, "strength": object},
        },
        "output": {"format": _FORMAT, "voice": object, "speed": within(float, 0.25, 1.5)},
    },
}


def _metadata(value: Any, path: str) -> None:
    check(value, dict, path)
    check(list(value.values()), [str], path)


_EVENTS: dict[str, dict[str, Any]] = {
    "session.update": {"session!": _SESSION},
    "input_audio_buffer.append": {"audio!": str},
    "input_audio_buffer.commit": {},
    "input_audio_buffer.clear": {},
    "conversation.item.create": {"item!": _item, "previous_item_id?": str},
    "conversation.item.delete": {"item_id!": str},
    "conversation.item.truncate": {"item_id!": str, "content_index!": {0}, "audio_end_ms!": int},
    "response.create": {"response": {**_GENERATION, "metadata?": _metadata, "conversation": {"auto"}}},
    "response.cancel": {"response_id": str},
}


def _xai_tool_name(value: Any, path: str) -> None:
    check(value, str, path)
    if value in ("web_search", "x_search", "file_search"):
        raise MessageRefused("invalid_value", f"'{path}' is the name of a hosted tool")


_XAI_FORMAT = tagged("type", {"audio/pcm": {"rate!": within(int, 8000, 48000)}, "audio/pcmu": {}, "audio/pcma": {}})
_XAI_SESSION = {
    "instructions": str,
    "tools": [{"type!": {"function"}, "name!": _xai_tool_name, "description": str, "parameters": dict}],
    "voice": str,
    "turn_detection?": {"type!": {"server_vad"}, **_SERVER_VAD, "threshold": within(float, 0.1, 0.9)},
    "audio": {
        "input": {
            "format": _XAI_FORMAT,
            "transcription": {"model": {"grok-transcribe"}, "language_hint": str, "keyterms": [str]},
        },
        "output": {"format": _XAI_FORMAT, "speed": within(float, 0.7, 1.5)},
    },
    "reasoning": {"effort": {"high", "none"}},
    "replace": dict,
    "resumption": {"enabled": bool},
}
_XAI_EVENTS: dict[str, dict[str, Any]] = {
    **_EVENTS,
    "session.update": {"session!": _XAI_SESSION},
    "conversation.item.create": {"item!": partial(_item, call_id=str), "previous_item_id?": str},
    "response.create": {"response": {"instructions": str, "metadata?": _metadata}},
}


def _any_of(events: dict[str, dict[str, Any]]) -> Check:
    return tagged("type", {name: {"event_id": str, **shape} for name, shape in events.items()})


CLIENT_EVENT = _any_of(_EVENTS)
XAI_CLIENT_EVENT = _any_of(_XAI_EVENTS)
