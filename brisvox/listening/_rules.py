"""The rules of turn taking, as values. Durations are seconds."""

import re
from collections.abc import Iterable

import attrs

BACKCHANNELS = frozenset(
    {"ah", "aha", "alright", "all right", "got it", "hm", "hmm", "i see", "mhm", "mm", "mm-hm", "mm-hmm", "mmm", "oh"}
    | {"ok", "okay", "right", "sure", "uh", "uh-huh", "um", "yeah", "yep", "yup"}
)
"""What an English speaker says to show that they are listening. "Yes" and "no" are answers, so they are not here."""

_WORD = re.compile(r"\w+")
_SOUND_LABEL = re.compile(r"\[[^\[\]]*\]|\([^()]*\)")  # recognisers write "[cough]" or "(music)"


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def _phrases(texts: Iterable[str]) -> tuple[tuple[str, ...], ...]:
    return tuple(sorted(filter(None, map(_words, texts)), key=len, reverse=True))


@attrs.frozen(kw_only=True)
class Rules:
    """``Listening``'s options of the same names, with their defaults."""

    silence: float = 0.6
    min_speech: float = 0.1
    max_turn: float = 30.0
    max_pause: float = 2.5
    min_interruption: float = 0.14  # the vowel of a quick "stop" is all that a noisy call lets through
    model_wait: float = 0.5
    backchannels: tuple[tuple[str, ...], ...] = attrs.field(default=BACKCHANNELS, converter=_phrases)

    def has_real_word(self, transcript: str) -> bool:
        """Is there anything besides backchannels?"""
        words = _words(_SOUND_LABEL.sub(" ", transcript))
        while words:
            phrase = next((phrase for phrase in self.backchannels if words[: len(phrase)] == phrase), None)
            if phrase is None:
                return True
            words = words[len(phrase) :]
        return False
