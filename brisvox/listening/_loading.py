"""Loading what is heavy, once, off the event loop."""

import os
import threading
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from brisvox._tasks import offload
from brisvox.errors import ConfigError, missing_extra

ModelSource = str | os.PathLike[str]

_imported: set[str] = set()  # sys.modules also lists a module that another thread is halfway through


async def load_module(name: str) -> None:
    if name not in _imported:
        await offload(lambda: import_module(name), abandon=True)
        _imported.add(name)


class OnnxModel:
    """``source`` is an ``.onnx`` file, or else a folder or Hugging Face repository that holds ``filename``."""

    def __init__(self, owner: str, source: ModelSource, filename: str, inputs: set[str]) -> None:
        self._owner, self._source, self._filename, self._inputs = owner, source, filename, inputs
        self._lock = threading.Lock()
        self._session: Any = None

    async def prepare(self) -> None:
        if self._session is None:
            await offload(self._load, abandon=True)

    def run(self, **inputs: object) -> Any:
        """Blocks."""
        if self._session is None:
            raise ConfigError(f"{self._owner} is not loaded: await its prepare() first")
        return self._session.run(None, inputs)

    def _load(self) -> None:
        with self._lock:
            if self._session is None:
                self._session = self._open(self._require("onnxruntime"), self._find())

    def _require(self, module: str) -> ModuleType:
        try:
            return import_module(module)
        except ImportError:
            raise missing_extra(self._owner, "listening") from None

    def _find(self) -> Path:
        path = Path(self._source)
        if isinstance(self._source, str) and path.suffix != ".onnx" and not (path.is_absolute() or path.exists()):
            return self._download(self._source)
        path = path / self._filename if path.is_dir() else path
        if not path.is_file():
            raise ConfigError(f"{self._owner} found no model at {path}: check the path")
        return path

    def _download(self, name: str) -> Path:
        hub = self._require("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(name, self._filename))
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            raise ConfigError(
                f"{self._owner} could not download {self._filename} from {name} on Hugging Face "
                f'({type(error).__name__}): check the name and the network, or pass a file: {self._owner}("model.onnx")'
            ) from error

    def _open(self, runtime: ModuleType, path: Path) -> Any:
        options = runtime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # its pool would spin on the calls' cores
        advice = f"{path} is not a model that {self._owner} can run: see docs/listening.md for the right file"
        try:
            session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no base
            raise ConfigError(advice) from error
        if {node.name for node in session.get_inputs()} != self._inputs:
            raise ConfigError(advice)
        return session
