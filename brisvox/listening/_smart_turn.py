"""Smart Turn: a model that hears whether the caller has finished."""

import attrs
import trio

from brisvox._loading import load_module
from brisvox._tasks import offload
from brisvox._types.checks import between
from brisvox.audio import Clip
from brisvox.listening._onnx import ModelSource, OnnxModel

_WAITING_PER_THREAD = 3  # with a longer queue, silence would end the turn before the model answered


@attrs.define(eq=False)
class SmartTurn:
    """A ``TurnModel`` that uses Smart Turn v3.2 to hear whether the caller has finished.

    ``model`` is a Hugging Face name, a folder or an ``.onnx`` file. A turn is finished when the model's probability
    exceeds ``threshold`` (default 0.5), so a higher one is more patient. All calls that share one object share its
    ``threads`` (default 1).
    """

    model: ModelSource = "pipecat-ai/smart-turn-v3"
    threshold: float = attrs.field(default=0.5, kw_only=True, validator=between(0.01, 0.99))
    threads: int = attrs.field(default=1, kw_only=True, validator=between(1, 64))
    _onnx: OnnxModel = attrs.field(init=False, repr=False)
    _limiter: trio.lowlevel.RunVar[trio.CapacityLimiter | None] = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        self._onnx = OnnxModel("SmartTurn", self.model, "smart-turn-v3.2-cpu.onnx", {"input_features"})
        self._limiter = trio.lowlevel.RunVar("smart_turn_limiter", default=None)

    async def prepare(self) -> None:
        """Download the model if need be, and load it in a thread. Repeats return at once.

        Raises ``ConfigError`` if the ``listening`` extra is missing, or the model cannot be fetched or read.
        Cancellation leaves a download running, but waits for a load to finish.
        """
        await self._onnx.prepare()
        await load_module("brisvox.listening._inference")

    async def is_finished(self, speech: Clip) -> bool | None:
        """Whether the last eight seconds of ``speech`` end a turn. None, at once, if too many calls are waiting.

        Raises ``ConfigError`` before ``prepare``. Cancellation returns at once, and leaves the thread to finish.
        """
        from brisvox.listening._inference import finished_probability  # loaded by prepare

        limiter = self._limiter.get() or trio.CapacityLimiter(round(self.threads))
        self._limiter.set(limiter)
        if limiter.statistics().tasks_waiting >= _WAITING_PER_THREAD * self.threads:
            return None
        probability = await offload(lambda: finished_probability(self._onnx, speech), limiter=limiter, abandon=True)
        return probability > self.threshold
