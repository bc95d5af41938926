"""The client messages of the Live protocol."""

import re
from collections.abc import Iterable, Iterator

import msgspec

from brisvox._types.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse
from brisvox._types.tools import ToolAnswer, ToolSpec
from brisvox.providers._codec import MALFORMED, NOTE, Json, given

_GO_ON = "Respond to the caller now."
_LABEL = re.compile(r"\[(\s*(?:note|tool)[^\[\]]{0,40})\]", re.IGNORECASE)


def instruction(text: str) -> Json:
    return {"parts": [{"text": text}]}


def declarations(tools: Iterable[ToolSpec], behavior: str) -> list[Json]:
    # The field "parameters" takes only a subset of JSON Schema, and the whole setup is refused over the rest.
    functions = [
        {"name": t.name, "description": t.description, "parametersJsonSchema": t.parameters, "behavior": behavior}
        for t in tools
    ]
    return [{"functionDeclarations": functions}] if functions else []


def context_update(instructions: str, tools: list[Json]) -> Json:
    return {"contextUpdate": {"systemInstruction": instruction(instructions), "tools": {"tools": tools}}}


def prompt(instructions: str) -> Json:
    """Makes the model speak, which an empty ``clientContent`` does not do on every model."""
    return {"realtimeInput": {"text": NOTE + (instructions or _GO_ON)}}


def content(entries: Iterable[Entry], *, ends_history: bool = False) -> Json:
    turns = [{"role": role, "parts": [{"text": text}]} for role, text in _turns(entries)]
    return {"clientContent": {"turns": turns, "turnComplete": ends_history}}


def _turns(entries: Iterable[Entry]) -> Iterator[tuple[str, str]]:
    # Gemini has no system role, so notes and tool calls are user text with a label such as [note].
    # The same labels in the caller's own text are altered, so that a caller cannot forge one.
    for entry in entries:
        match entry:
            case CallerTurn(text):
                yield "user", _LABEL.sub(r"(\1)", text)
            case AgentTurn(text):
                yield "model", text
            case Note(text):
                yield "user", NOTE + text
            case ToolUse(name, arguments, output):
                # Not as the model's turn, which could teach it to say its calls aloud.
                yield "user", f"[tool call] {name}({arguments})\n[tool result] {output}"


def function_response(answer: ToolAnswer, wire_id: str | None) -> Json:
    try:
        result = msgspec.json.decode(answer.output)
    except MALFORMED:
        result = answer.output
    return given(id=wire_id, name=answer.call.name, response={"error" if answer.error else "output": result})
