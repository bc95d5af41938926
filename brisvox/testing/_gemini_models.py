"""What each family of Gemini's Live models accepts, and its habits on the wire."""

import attrs

from brisvox.testing._shapes import MessageRefused

_THINKING = frozenset({"LOW", "MEDIUM", "HIGH"})


@attrs.frozen(kw_only=True)
class Family:
    """The defaults are those of a model whose name the fake does not know."""

    # What it accepts.
    levels: frozenset[str | None] = frozenset({None, "MINIMAL", *_THINKING})
    """The thinking levels, of which None stands for naming none."""
    levels_without_blocking: frozenset[str] = frozenset()
    updates_context: bool = True
    takes_function_parts: bool = True
    """In the history that begins a session."""

    # What it does.
    default_behavior: str = "NON_BLOCKING"
    reports_activity: bool = True
    transcribes_unasked: bool = True
    heeds_stream_end: bool = False
    any_text_interrupts: bool = False
    sends_thoughts: bool = False
    sends_empty_messages: bool = False
    transcript_precedes_end: bool = False
    """The caller's transcript comes before the report that they stopped."""
    ends_turn_at_result: bool = False
    """A tool's result ends the model turn, and the answer comes in another."""
    reports_progress: bool = False
    """``turnComplete`` has an ``interactionStatus``, and ends the speech before a tool call."""

    def check_level(self, level: str | None) -> None:
        if level not in self.levels:
            fault = "needs a thinking level" if level is None else f"does not support the thinking level {level}"
            raise MessageRefused("invalid_value", f"this model {fault}")


_2 = Family(
    updates_context=False,
    takes_function_parts=False,
    default_behavior="BLOCKING",
    reports_activity=False,
    transcribes_unasked=False,
    heeds_stream_end=True,
    any_text_interrupts=True,
)
_3_8 = Family(levels=frozenset({None}), sends_empty_messages=True, transcript_precedes_end=True)
_BY_NAME = {
    "extended-thinking": attrs.evolve(_3_8, levels=_THINKING, levels_without_blocking=_THINKING, reports_progress=True),
    "gemini-live-2": attrs.evolve(_2, ends_turn_at_result=True),
    "gemini-2": attrs.evolve(_2, sends_thoughts=True),
    "gemini-3.1": Family(
        takes_function_parts=False, default_behavior="BLOCKING", heeds_stream_end=True, sends_empty_messages=True
    ),
    "gemini-3.8": _3_8,
    "gemini-4": Family(levels_without_blocking=_THINKING),
}


def family_of(model: str) -> Family:
    return next((family for fragment, family in _BY_NAME.items() if fragment in model), Family())
