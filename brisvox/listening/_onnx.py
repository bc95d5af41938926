"""Finding, loading and running an ONNX model."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from brisvox._loading import ModelLoader, hub_file
from brisvox.errors import ConfigError, missing_extra

ModelSource = str | os.PathLike[str]


class OnnxModel:
    """``source`` is an ``.onnx`` file, or else a folder or Hugging Face repository that holds ``filename``."""

    def __init__(self, owner: str, source: ModelSource, filename: str, inputs: set[str]) -> None:
        self._owner = owner
        self._source = source
        self._filename = filename
        self._inputs = inputs
        self._loader = ModelLoader(self._find, self._open)

    async def prepare(self) -> None:
        await self._loader.get()

    def run(self, **inputs: object) -> Any:
        """The model's outputs. Blocks."""
        session = self._loader.model
        if session is None:
            raise ConfigError(f"{self._owner} is not loaded: await its prepare() first")
        return session.run(None, inputs)

    def _require(self, module: str) -> ModuleType:
        try:
            return import_module(module)
        except ImportError:
            raise missing_extra(self._owner, "listening") from None

    def _find(self) -> Path:
        self._require("onnxruntime")  # before a download that would be of no use without it
        path = Path(self._source)
        if isinstance(self._source, str) and path.suffix != ".onnx" and not (path.is_absolute() or path.exists()):
            return self._download(self._source)
        path = path / self._filename if path.is_dir() else path
        if not path.is_file():
            raise ConfigError(f"{self._owner} found no model at {path}: check the path")
        return path

    def _download(self, name: str) -> Path:
        self._require("huggingface_hub")
        try:
            return hub_file(name, self._filename)
        except Exception as error:  # the hub's errors and its HTTP client's share no base
            raise ConfigError(
                f"{self._owner} could not download {self._filename} from {name} on Hugging Face "
                f'({type(error).__name__}): check the name and the network, or pass a file: {self._owner}("model.onnx")'
            ) from error

    def _open(self, path: Path) -> Any:
        runtime = self._require("onnxruntime")
        options = runtime.SessionOptions()
        # The runtime's thread pools would spin on the cores that calls need.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        advice = f"{path} is not a model that {self._owner} can run: see docs/listening.md for the right file"
        try:
            session = runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no base
            raise ConfigError(advice) from error
        if {node.name for node in session.get_inputs()} != self._inputs:
            raise ConfigError(advice)
        return session
