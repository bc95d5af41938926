"""The tokens that a fake service issues and accepts."""

from itertools import count
from math import inf

import trio

from brisvox.providers import AccessToken


class FakeTokens:
    """The token service of ``FakeAzure`` and ``FakeVertex``, as ``fake.tokens``.

    Attributes:
        lifetime: The seconds that each new token is good for.
        delay: The seconds that a fetch takes.
        fetches: The time of each fetch.
    """

    def __init__(self) -> None:
        self.lifetime = 3600.0
        self.delay = 0.0
        self.fetches: list[float] = []
        self._numbers = count(1)
        self._expiries: dict[str, float] = {}

    async def fetch(self) -> AccessToken:
        """Issue a token. Give this method to a provider as its ``credentials``."""
        self.fetches.append(trio.current_time())
        await trio.sleep(self.delay)
        value = f"fake-token-{next(self._numbers)}"
        self._expiries[value] = trio.current_time() + self.lifetime
        return AccessToken(value, self.lifetime)

    def revoke(self) -> None:
        """Refuse every token that has been issued so far."""
        self._expiries.clear()

    def accepts(self, authorization: str) -> bool:
        """Whether that ``Authorization`` header holds a token that is good now."""
        scheme, _, value = authorization.partition(" ")
        return scheme == "Bearer" and trio.current_time() < self._expiries.get(value, -inf)
