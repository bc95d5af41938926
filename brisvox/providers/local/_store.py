"""Getting models onto the disk: downloads, and the cache of converted ones."""

import hashlib
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import httpx2
from huggingface_hub import constants, errors
from huggingface_hub.utils import WeakFileLock  # type: ignore[attr-defined]

from brisvox._loading import hub_file
from brisvox.errors import ConfigError

_LAYOUT = 1  # raise this when a conversion's output changes


def fetch(name: str, file: str) -> Path:
    """A file of the folder or Hugging Face repository ``name``. A file that was downloaded once needs no network."""
    missing = ConfigError(f"the model {name} has no {file}: check its name, or choose another")
    if Path(name).is_dir():
        if not Path(name, file).is_file():
            raise missing
        return Path(name, file)
    try:
        return hub_file(name, file)
    except errors.RemoteEntryNotFoundError:
        raise missing from None
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise ConfigError(
            f"{name} is neither a folder nor a Hugging Face model that you may read: check the name"
            " (a model that a chat endpoint serves needs the endpoint's URL too)"
        ) from None
    except (OSError, httpx2.HTTPError) as error:
        raise ConfigError(
            f"cannot download {name} from Hugging Face ({type(error).__name__}):"
            " check the name, the network and the disk, or give the path of a folder that holds the model"
        ) from error


def converted(name: str, convert: Callable[[str, Path], None]) -> Path:
    """The folder of a model in CTranslate2's format, which ``convert`` fills the first time.

    It appears whole or not at all, however a run is interrupted and however many processes start at once.
    """
    if Path(name, "model.bin").is_file():
        return Path(name)
    folder = Path(constants.HF_HOME, "brisvox", _key(name, convert.__name__))
    if folder.is_dir():
        return folder
    fetch(name, "config.json")  # a wrong name fails here, and leaves nothing behind
    print(f"Fetching and converting {name}, once, into {folder.parent}", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with WeakFileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            convert(name, partial)
            partial.rename(folder)
    return folder


def _key(name: str, conversion: str) -> str:
    """A folder's key changes when its files do."""
    source: list[object] = [name]
    if Path(name).is_dir():
        files = sorted(filter(Path.is_file, Path(name).resolve().iterdir()))
        source = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr((_LAYOUT, conversion, source)).encode()).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9]', '-', Path(name).name)[:60]}-{digest}"
