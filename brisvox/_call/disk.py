"""What a call's files have in common: a wrong path is refused, and a bad disk costs only the file."""

import errno
import os
import stat
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import attrs
import trio

from brisvox._tasks import offload
from brisvox.errors import ConfigError

BRIEF_WAIT = 0.5
"""The longest that the disk may delay the start of a call or of a side effect."""
END_WAIT = 3.0
"""The longest that each file may delay the end of a call."""
MAX_THREADS = 32
TOO_SLOW = "the disk is too slow"
_WRONG_PATH = {
    errno.ENOENT,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.EEXIST,
    errno.EACCES,
    errno.EPERM,
    errno.ENAMETOOLONG,
    errno.ELOOP,
    errno.EINVAL,
}


@attrs.frozen
class UncheckedPath:
    """A path that never refuses a call. If it is wrong, only its file is lost."""

    _path: Path

    def __fspath__(self) -> str:
        return str(self._path)


class DiskThreads:
    """The threads for one kind of file. One that hangs keeps its place, so ``MAX_THREADS`` bounds those too."""

    def __init__(self) -> None:
        self._limiter = trio.lowlevel.RunVar[trio.CapacityLimiter | None]("disk_threads", default=None)

    async def run(self, work: Callable[[], None]) -> None:
        """Cancellation leaves ``work`` running, if it has begun."""
        limiter = self._limiter.get() or trio.CapacityLimiter(MAX_THREADS)
        self._limiter.set(limiter)
        await offload(work, limiter=limiter, abandon=True)

    def run_later(self, work: Callable[[], None]) -> None:
        """Run ``work``, which must not raise, when a thread is free. That may be after its call has ended."""
        trio.lowlevel.spawn_system_task(self.run, work)


_check_threads = DiskThreads()


def is_wrong_path(error: OSError) -> bool:
    return error.errno in _WRONG_PATH


def explain(error: OSError) -> str:
    return error.strerror or str(error)


async def check_paths(*, record: str | os.PathLike[str] | None, report: str | os.PathLike[str] | None) -> None:
    """Raise ``ConfigError`` for a path that is plainly wrong. Any other trouble is left for the writing to find."""
    if record is not None and report is not None and Path(record) == Path(report):
        raise ConfigError("record and report need different paths")
    with trio.move_on_after(BRIEF_WAIT):
        await _check(record, _try_to_overwrite, "record to")
        await _check(report, _try_to_replace, "save the report to")


async def _check(path: str | os.PathLike[str] | None, attempt: Callable[[Path], None], action: str) -> None:
    if path is None or isinstance(path, UncheckedPath):
        return
    try:
        await _check_threads.run(partial(attempt, Path(path)))
    except ValueError as error:
        raise ConfigError(f"cannot {action} {path!r}: {error}; choose another path") from None
    except OSError as error:
        if is_wrong_path(error):
            raise ConfigError(f"cannot {action} {path}: {explain(error)}; choose another path") from None


def _try_to_overwrite(path: Path) -> None:
    try:
        path.open("r+b").close()
    except FileNotFoundError:
        tempfile.TemporaryFile(dir=path.parent).close()


def _try_to_replace(path: Path) -> None:
    tempfile.TemporaryFile(dir=file_to_replace(path).parent).close()


def file_to_replace(path: Path) -> Path:
    """Where ``path`` leads. A folder or a device there raises ``OSError``, since a rename would destroy the device."""
    target = Path(os.path.realpath(path))
    try:
        mode = target.stat().st_mode
    except FileNotFoundError:
        return target
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "It is not a regular file")
    return target
