"""The one way out for a service's own text: the debug log, with secrets removed."""

import logging
import re
from collections.abc import Collection

logger = logging.getLogger("brisvox.providers")

SHORTEST_SECRET = 8  # anything shorter is a placeholder, and could occur by chance in a real code
_LONGEST_TEXT = 1000
_WORD = re.compile(r"[\w*~+%-]+(?:\.[\w*~+%-]+)*", re.ASCII)
_KEY_PREFIX = re.compile(r"sk-|xai-|ek_|AIza|AQ\.|ya29\.|eyJ")
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{28}")
_REMOVED = "[secret]"


def log_service_text(what: str, text: str | None, secrets: Collection[str] = ()) -> None:
    if text and logger.isEnabledFor(logging.DEBUG):
        logger.debug("%s: %s", what, without_secrets(text, secrets))


def without_secrets(text: str, secrets: Collection[str]) -> str:
    """``text`` as one bounded line, without the ``secrets``, pieces of them, or words that look like keys.

    Pieces count because services mask the middle of a key that they quote, and cut a close reason at 123 bytes.
    """
    for secret in secrets:
        text = text.replace(secret, _REMOVED)
    printable = "".join(letter if letter.isprintable() else " " for letter in text[:_LONGEST_TEXT])
    return _WORD.sub(lambda word: _REMOVED if _is_secret(word[0], secrets) else word[0], printable)


def _is_secret(word: str, secrets: Collection[str]) -> bool:
    if _KEY_PREFIX.match(word) or _RANDOM_RUN.search(word) or "***" in word:
        return True
    pieces = (word[start : start + SHORTEST_SECRET] for start in range(len(word) - SHORTEST_SECRET + 1))
    return any(piece in secret for piece in pieces for secret in secrets)
