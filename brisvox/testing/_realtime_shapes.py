"""The client events that OpenAI's Realtime API accepts."""

import re
from typing import Any

from brisvox.testing._shapes import MessageRefused, check, tagged, within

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


def _transcription(value: Any, path: str) -> None:
    check(value, dict, path)
    plural = value.get("model") in ("gpt-transcribe", "gpt-live-transcribe")
    hints = {"languages": [str], "keywords": [str]} if plural else {"language": str}
    check(value, {"model": str, "prompt": str, "delay": str, **hints}, path)


_COMMON = {"id": _item_id, "object": {"realtime.item"}, "status": {"completed", "incomplete", "in_progress"}}
_ITEM_KINDS = tagged(
    "type",
    {
        "message": {**_COMMON, "role!": {"user", "system", "assistant"}, "content!": [{"type!": str, "text!": str}]},
        "function_call": {**_COMMON, "call_id!": _call_id, "name!": str, "arguments!": str},
        "function_call_output": {**_COMMON, "call_id!": _call_id, "output!": str},
    },
)


def _item(value: Any, path: str) -> None:
    _ITEM_KINDS(value, path)
    if value["type"] == "message":
        if not value["content"]:
            raise MessageRefused("invalid_value", f"'{path}.content' is empty")
        kind = "output_text" if value["role"] == "assistant" else "input_text"
        check(value["content"], [{"type": {kind}, "text": str}], f"{path}.content")


_FORMAT = tagged("type", {"audio/pcm": {"rate!": {24000}}, "audio/pcmu": {}, "audio/pcma": {}})
_RESPONDING = {"create_response": bool, "interrupt_response": bool}
_TURN_DETECTION = tagged(
    "type",
    {
        "server_vad": {
            **_RESPONDING,
            "threshold": within(float, 0, 1),
            "prefix_padding_ms": int,
            "silence_duration_ms": int,
            "idle_timeout_ms?": int,
        },
        "semantic_vad": {**_RESPONDING, "eagerness": {"low", "medium", "high", "auto"}},
    },
)
_GENERATION = {
    "instructions": str,
    "output_modalities": _modalities,
    "tools": [{"type!": {"function"}, "name!": str, "description": str, "parameters": dict}],
    "tool_choice": _tool_choice,
    "max_output_tokens": _max_tokens,
    "parallel_tool_calls": bool,
    "reasoning": {"effort": {"minimal", "low", "medium", "high", "xhigh"}},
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
CLIENT_EVENT = tagged("type", {name: {"event_id": str, **shape} for name, shape in _EVENTS.items()})
