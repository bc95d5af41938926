"""The ``extra_content`` of tool calls, which Gemini's endpoint refuses to go on without."""

from collections import deque
from collections.abc import Sequence

import attrs

from brisvox._types.entries import Entry, ToolUse

_REMEMBERED = 256
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Google takes for a call whose own signature cannot be had."""


@attrs.frozen(repr=False)
class Extra:
    """``answer`` is shared by the calls that the model made together. They must go back in one message."""

    content: object
    answer: object = attrs.Factory(object)


class CallExtras:
    """One session's. The history has no place for them, so they are found again by a call's name and arguments."""

    def __init__(self) -> None:
        self._calls: deque[tuple[tuple[str, str], Extra]] = deque(maxlen=_REMEMBERED)

    def remember(self, calls: Sequence[tuple[str, str]], contents: Sequence[object]) -> None:
        """Note one answer's calls. Of several, only the first may have any content."""
        if any(contents):
            answer = object()
            self._calls.extend((call, Extra(content, answer)) for call, content in zip(calls, contents, strict=True))

    def for_entries(self, entries: Sequence[Entry], *, must_sign: bool) -> dict[int, Extra]:
        """The extras of the tool calls in ``entries``, by index.

        With ``must_sign``, a call gets a stand-in if an earlier session made it, or if the call that was signed for it
        has been left out.
        """
        unmatched = list(reversed(self._calls))
        extras = {}
        for index, entry in reversed(list(enumerate(entries))):
            if not isinstance(entry, ToolUse):
                continue
            if match := next((each for each in unmatched if each[0] == (entry.name, entry.arguments)), None):
                unmatched.remove(match)
                extras[index] = match[1]
            elif must_sign:
                extras[index] = Extra(None)
        for index, extra in extras.items():
            if must_sign and not extra.content and not made_with_previous(extras, index):
                extras[index] = attrs.evolve(extra, content=_UNSIGNED)
        return extras


def made_with_previous(extras: dict[int, Extra], index: int) -> bool:
    """Whether the entry at ``index`` and the one before it are calls from one answer."""
    return index in extras and index - 1 in extras and extras[index].answer is extras[index - 1].answer
