"""The chat stage that runs in this process. Its default model is a demo."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from brisvox._tasks import offload
from brisvox.providers.local._shared import shared
from brisvox.providers.local._stages import ChatRequest, ChatResult

if TYPE_CHECKING:
    from brisvox.providers.local._llama_model import LlamaModel

DEMO_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


def _fetch(name: str) -> Path:
    from brisvox.providers.local import _convert as convert, _store as store

    return store.converted(name, convert.convert_llama)


def _load(folder: Path) -> "LlamaModel":
    from brisvox.providers.local._llama_model import LlamaModel

    return LlamaModel(folder)


class EmbeddedChat:
    """A small Llama-architecture model, by Hugging Face name or from a folder, on the CPU."""

    calls_tools = False
    """Models of this size get most tool calls wrong, and a wrong call may have side effects."""

    def __init__(self, model: str | None = None) -> None:
        self.model = model or DEMO_MODEL
        self._shared = shared(self.model, _fetch, _load)

    async def prepare(self) -> None:
        await self._shared.loaded()

    async def respond(self, request: ChatRequest, write: Callable[[str], None]) -> ChatResult:
        async with self._shared.borrow() as model:
            answer = model.answer(request)
            try:
                while isinstance(step := await offload(lambda: next(answer)), str):
                    write(step)
            finally:
                with trio.CancelScope(shield=True):
                    await offload(answer.close)  # stops the model at its next token
            return step
