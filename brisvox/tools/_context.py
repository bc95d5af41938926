"""What a running tool knows of its call, and may ask of it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs
import trio

from brisvox._types.agent import Agent
from brisvox._types.caller import CallerInfo
from brisvox._types.controls import CallControls
from brisvox.tools._threads import ToolThread

if TYPE_CHECKING:
    import typing_extensions

    State = typing_extensions.TypeVar("State", default=Any)
else:
    State = TypeVar("State")


@attrs.frozen(kw_only=True, eq=False)
class ToolContext(Generic[State]):
    """Given to a tool's parameter of this type, which the model does not see.

    The synchronous methods record a request and return. They also work in a plain function's thread.
    """

    idempotency_key: str
    """Unique to this action. A retry after an unknown outcome has the key of the first attempt."""
    call_id: str
    caller: CallerInfo
    state: State = attrs.field(repr=False)
    thread: ToolThread = attrs.field(factory=ToolThread.on_its_own, repr=False)
    """Internal: where a plain function runs."""
    _controls: CallControls = attrs.field(repr=False)
    _loop_thread: int = attrs.field(factory=threading.get_ident, init=False, repr=False)

    def hang_up(self) -> None:
        """End the call once the goodbye has played."""
        self._on_loop(self._controls.hang_up)

    def transfer(self, number: str) -> None:
        """Send the caller to ``number`` once the agent has finished speaking."""
        self._on_loop(lambda: self._controls.transfer(number))

    def hand_off(self, agent: Agent) -> None:
        """Let ``agent`` take over, with the history."""
        self._on_loop(lambda: self._controls.hand_off(agent))

    def note(self, text: str) -> None:
        """Tell the model something, without making it speak."""
        self._on_loop(lambda: self._controls.note(text))

    async def collect_digits(self, length: int | None = None, *, wait: float = 20.0) -> str:
        """The next group of keypad digits, kept from the model and the report. Empty if no key comes in ``wait``.

        The tool's own ``timeout`` must allow for the wait and the typing.
        """
        return await self._controls.collect_digits(length, wait=wait)

    def _on_loop(self, request: Callable[[], None]) -> None:
        if threading.get_ident() == self._loop_thread:
            request()
        else:
            trio.from_thread.check_cancelled()  # an abandoned thread must not steer a call that has moved on
            trio.from_thread.run_sync(request)
