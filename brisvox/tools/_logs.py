"""What the log says about tools. An exception's text can hold a card number, so it appears only at debug level."""

import logging
import traceback

import attrs

_FRAMES = 3
_MEMBERS = 3
_logger = logging.getLogger("brisvox.tools")


@attrs.frozen
class ToolLog:
    """The log lines of one run of a tool."""

    _call_id: str
    _name: str
    _key: str

    def side_effect(self, event: str, level: int = logging.INFO) -> None:
        self._write(level, f"side effect {self._name} {event}; key: {self._key}")

    def raised(self, error: BaseException, level: int) -> None:
        self._write(level, f"tool {self._name} raised {_type_and_place(error)}; key: {self._key}")
        self._write(logging.DEBUG, f"the exception of tool {self._name}; key: {self._key}", error)

    def _write(self, level: int, message: str, error: BaseException | None = None) -> None:
        _logger.log(level, "%s", message, exc_info=error, extra={"call_id": self._call_id})


def _type_and_place(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return " and ".join(map(_type_and_place, error.exceptions[:_MEMBERS]))
    frames = list(traceback.walk_tb(error.__traceback__))
    # The deepest frames are often a library's, so the first one outside Brisvox and Trio is named as well.
    theirs = [each for each in frames if each[0].f_globals.get("__package__", "") not in ("brisvox.tools", "trio")]
    shown = theirs or frames
    if len(shown) > _FRAMES:
        shown = [shown[0], *shown[1 - _FRAMES :]]
    places = [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in reversed(shown)]
    return f"{type(error).__qualname__} at {', from '.join(places) or 'an unknown place'}"
