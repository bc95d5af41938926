"""Smart Turn: a model that hears whether the caller has finished."""

import attrs
import trio

from brisvox._loading import load_module
from brisvox._tasks import offload
from brisvox._types.checks import between
from brisvox.audio import Clip
from brisvox.listening._onnx import ModelSource, OnnxModel

_WAITING_PER_THREAD = 3  # a verdict from further back in the queue would come no sooner than silence


@attrs.define(eq=False)
class SmartTurn:
    """Smart Turn v3.2. ``model`` is a Hugging Face name or a path. All calls that share one share its ``threads``."""

    model: ModelSource = "pipecat-ai/smart-turn-v3"
    threshold: float = attrs.field(default=0.5, kw_only=True, validator=between(0.01, 0.99))
    threads: int = attrs.field(default=1, kw_only=True, validator=between(1, 64))
    _onnx: OnnxModel = attrs.field(init=False, repr=False)
    _limiter: trio.lowlevel.RunVar[trio.CapacityLimiter | None] = attrs.field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        self._onnx = OnnxModel("SmartTurn", self.model, "smart-turn-v3.2-cpu.onnx", {"input_features"})
        self._limiter = trio.lowlevel.RunVar("smart_turn_limiter", default=None)

    async def prepare(self) -> None:
        await self._onnx.prepare()
        await load_module("brisvox.listening._inference")

    async def is_finished(self, speech: Clip) -> bool | None:
        """None, at once, if too many calls are waiting."""
        from brisvox.listening._inference import finished_probability  # loaded by prepare

        limiter = self._limiter.get() or trio.CapacityLimiter(round(self.threads))
        self._limiter.set(limiter)
        if limiter.statistics().tasks_waiting >= _WAITING_PER_THREAD * self.threads:
            return None
        probability = await offload(lambda: finished_probability(self._onnx, speech), limiter=limiter, abandon=True)
        return probability > self.threshold
