"""The client events of the Realtime protocol."""

from collections.abc import Iterable, Iterator

from brisvox._types.commands import RequestResponse, Truncate
from brisvox._types.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse
from brisvox._types.tools import ToolSpec
from brisvox.providers._codec import NOTE, Json

REQUEST_KEY = "brisvox_request"
"""The metadata key that tells our responses from the VAD's."""


def request_tag(request_id: int) -> str:
    return f"request_{request_id}"


def request_of(tag: object) -> int | None:
    """The request that an echoed event id or metadata value names, if it is one of ours."""
    kind, _, number = tag.partition("_") if isinstance(tag, str) else ("", "", "")
    return int(number) if kind == "request" and number.isdecimal() and len(number) < 20 else None


def agent_settings(instructions: str, tools: Iterable[ToolSpec]) -> Json:
    declared = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    ]
    return {"type": "realtime", "instructions": instructions, "tools": declared}


def response_create(request: RequestResponse, session_instructions: str) -> Json:
    tag = request_tag(request.request_id)
    response: Json = {"metadata": {REQUEST_KEY: tag}}
    if request.instructions:  # a response's instructions replace the session's
        response["instructions"] = f"{session_instructions}\n\n{request.instructions}"
    if not request.tools:
        response["tool_choice"] = "none"
    return {"type": "response.create", "event_id": tag, "response": response}


def item_truncate(cut: Truncate) -> Json:
    heard = max(int(cut.seconds * 1000), 0)  # rounding up could pass the item's end, which is refused
    return {"type": "conversation.item.truncate", "item_id": cut.item_id, "content_index": 0, "audio_end_ms": heard}


def tool_output(call_id: str, output: str) -> Json:
    return _create(type="function_call_output", call_id=call_id, output=output)


def history(entries: Iterable[Entry], serial: Iterator[int]) -> Iterator[Json]:
    for entry in entries:
        match entry:
            case CallerTurn(text):
                yield _message("user", "input_text", text)
            case AgentTurn(text):
                yield _message("assistant", "output_text", text)
            case Note(text):
                yield _message("system", "input_text", NOTE + text)
            case ToolUse(name, arguments, output):
                call_id = f"past_{next(serial)}"  # at most 32 characters
                yield _create(type="function_call", call_id=call_id, name=name, arguments=arguments)
                yield tool_output(call_id, output)


def _message(role: str, kind: str, text: str) -> Json:
    return _create(type="message", role=role, content=[{"type": kind, "text": text}])


def _create(**item: object) -> Json:
    return {"type": "conversation.item.create", "item": item}
