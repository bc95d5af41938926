"""What is said on every loaded call. The engine's process imports this, so it must stay light."""

from itertools import cycle
from pathlib import Path

import attrs

FRAME = 0.02
NOISE = 0.002  # RMS of the line's hiss: -54 dBFS
CALLER_SECONDS = (1.0, 1.6, 2.4, 3.2, 4.0)
BARGE_IN_SHARE = 0.25
PAUSE = 0.5  # from the end of an answer until the caller speaks
DELTA_SECONDS = (0.04, 0.1, 0.2)  # the sizes of a provider's audio messages, in rotation
SPEED = 4.0  # a provider generates this much faster than real time
CALLER_WORDS = "I would like a table for four on Friday evening."
CLIPS = Path("/usr/share/pocketsphinx/test/data")  # real speech, from Debian's pocketsphinx-testdata

_SENTENCES = (
    "Let me see what we have that evening. There is a table by the window at seven. "
    "We could also seat you on the terrace at eight. "
)
_GREETING_SECONDS = (0.7, 1.6, 2.5, 3.4, 4.3, 5.2, 6.1)  # unequal, so that calls which start together fall out of step
_ANSWER_SECONDS = (3.0, 6.5, 4.5, 7.5, 5.5)


@attrs.define
class Answers:
    """The agent's texts, which take 60 ms a character to say."""

    _greetings: "cycle[float]" = attrs.Factory(lambda: cycle(_GREETING_SECONDS))
    _answers: "cycle[float]" = attrs.Factory(lambda: cycle(_ANSWER_SECONDS))

    def next(self, *, greeting: bool) -> str:
        return _SENTENCES[: round(next(self._greetings if greeting else self._answers) / 0.06)]
