"""Reports and histories as JSON. What one release stored, every later release must open whole."""

import json
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from typing import Any

import attrs
import cattrs
import msgspec
from cattrs.strategies import configure_tagged_union

from brisvox._types.entries import AgentTurn, CallerTurn, Entry, Note, ToolUse
from brisvox._types.report import CallReport
from brisvox._types.strict import strict_converter, structure
from brisvox.errors import ConfigError

VERSION = 1
MAX_SIZE = 64 * 1024 * 1024
_TAGS = {CallerTurn: "caller", AgentTurn: "agent", ToolUse: "tool", Note: "note"}


@attrs.frozen
class _History:
    transcript: tuple[Entry, ...]


@cache
def _converter() -> cattrs.Converter:
    converter = strict_converter()
    converter.register_unstructure_hook(datetime, datetime.isoformat)
    converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))
    configure_tagged_union(Entry, converter, tag_generator=_TAGS.__getitem__, tag_name="type")
    return converter


def _dump(kind: str, value: object) -> str:
    fields = {"format": f"brisvox.{kind}", "version": VERSION, **_converter().unstructure(value)}
    # Typed text can hold half a surrogate pair, which no file could be written with.
    return json.dumps(fields, ensure_ascii=False, indent=2).encode(errors="replace").decode()


def _parse(stored: str | bytes, kinds: tuple[str, ...]) -> dict[str, Any]:
    what = f"a saved {kinds[0]}"
    if len(stored) > MAX_SIZE:
        raise ConfigError(f"{what} may be at most {MAX_SIZE >> 20} MiB")
    try:
        text = stored.decode() if isinstance(stored, bytes) else stored
        fields = msgspec.json.decode(text.removeprefix("\ufeff"), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "it is not UTF-8, or is nested too deeply"
        raise ConfigError(f"{what} must be a JSON object: {cause}") from None
    if fields.pop("format", None) not in [f"brisvox.{kind}" for kind in kinds]:
        raise ConfigError(f'this is not {what}: its "format" should be "brisvox.{kinds[0]}"')
    if fields.pop("version", None) != VERSION:
        raise ConfigError(f'{what} must have "version" {VERSION}; if a later release saved it, upgrade Brisvox')
    return fields


def dump_history(entries: Iterable[Entry]) -> str:
    """``entries``, usually a report's transcript, as JSON."""
    return _dump("history", _History(tuple(entries)))


def load_history(stored: str | bytes) -> tuple[Entry, ...]:
    """The entries of a saved history or a saved report, for ``open_call(history=...)``."""
    fields = {key: value for key, value in _parse(stored, ("history", "report")).items() if key == "transcript"}
    return structure(_converter(), fields, _History, "the saved history is not valid").transcript


def dump_report(report: CallReport) -> str:
    """``report`` as JSON, which every later release will open. It holds what the caller said, and tools' arguments."""
    return _dump("report", report)


def load_report(stored: str | bytes) -> CallReport:
    """A report from what ``dump_report`` made, as text or UTF-8. ``ConfigError`` says what is wrong with any other."""
    return structure(_converter(), _parse(stored, ("report",)), CallReport, "the saved report is not valid")
