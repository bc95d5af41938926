"""One piece of agent speech, from its first audio until it has been heard or cut."""

import attrs

from brisvox.audio import AudioFormat


@attrs.define(eq=False)
class Utterance:
    format: AudioFormat
    item_id: str | None
    """Its name in the serving session, or None if that session does not know it."""
    entry: int = -1
    text: str = attrs.field(default="", repr=False)
    unsent: bytearray = attrs.field(factory=bytearray, repr=False)
    generated: float = 0.0
    """Seconds of audio that the provider made, played or not."""
    open: bool = True
    """More audio may be added."""
    whole: bool = False
    """The provider finished it."""
    started_at: float | None = None
    start: float = 0.0
    """Its position in the playout, once started."""
    sent: float = 0.0
    heard: float | None = None
    """Seconds heard, once it is over."""

    @property
    def interrupted(self) -> bool:
        """Heard to within one frame counts as heard."""
        return not self.whole or (self.heard or 0.0) < self.generated - 0.02
