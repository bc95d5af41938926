"""A vendor, or its fake, as the live checks use it."""

from collections.abc import Awaitable, Callable

import attrs

from brisvox._cli.check_probe import open_probe
from brisvox._cli.check_steps import INSTRUCTIONS
from brisvox._types.provider import Provider
from brisvox.audio import Clip


@attrs.frozen
class Service:
    """How to build its provider, and how to make speech that it understands."""

    provider: Callable[..., Provider]
    speak: Callable[[str], Awaitable[Clip]]

    def session(self, *, tools=(), history=(), resume=None, **options):
        return open_probe(self.provider(**options), INSTRUCTIONS, tools=tools, history=history, resume=resume)
