"""The memory of which webhooks have had their stream. It has a fixed size, and a server's workers share it."""

import mmap
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

# A digest's first byte picks a bucket. A bucket is a ring of keys, after one byte that says which is the oldest.
_BUCKETS = 256
_KEYS = 256
_KEY_SIZE = 8
_BUCKET_SIZE = 1 + _KEYS * _KEY_SIZE
_SIZE = _BUCKETS * _BUCKET_SIZE


class SpentWebhooks:
    """A set of random digests, of 9 bytes or more. Each is forgotten after about 65,000 later ones.

    With ``descriptor``, of a file from ``open_shared_memory``, every process that has that file sees the same set.
    """

    def __init__(self, descriptor: int | None = None) -> None:
        self._descriptor = descriptor
        self._memory = mmap.mmap(-1 if descriptor is None else descriptor, _SIZE)

    def __contains__(self, digest: bytes) -> bool:
        start, key = _place(digest)
        return key in self._memory[start + 1 : start + _BUCKET_SIZE]

    def add(self, digest: bytes) -> bool:
        """Whether ``digest`` was new. Of the processes that add it at the same moment, one is told so."""
        start, key = _place(digest)
        with self._locked(start):
            if digest in self:
                return False
            oldest = self._memory[start]
            at = start + 1 + oldest * _KEY_SIZE
            self._memory[at : at + _KEY_SIZE] = key
            self._memory[start] = (oldest + 1) % _KEYS
            return True

    @contextmanager
    def _locked(self, start: int) -> Iterator[None]:
        """Hold one bucket, for microseconds. The system releases the lock of a process that dies."""
        if self._descriptor is None or sys.platform == "win32":
            yield
            return
        import fcntl

        fcntl.lockf(self._descriptor, fcntl.LOCK_EX, _BUCKET_SIZE, start)
        try:
            yield
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, _BUCKET_SIZE, start)


def _place(digest: bytes) -> tuple[int, bytes]:
    return digest[0] * _BUCKET_SIZE, digest[1 : 1 + _KEY_SIZE]


@contextmanager
def open_shared_memory() -> Iterator[BinaryIO]:
    """A file without a name, for workers to inherit. On Linux it needs no folder that can be written to."""
    import tempfile

    in_memory = hasattr(os, "memfd_create")
    with open(os.memfd_create("brisvox"), "r+b") if in_memory else tempfile.TemporaryFile() as file:
        file.write(bytes(_SIZE))  # a sparse file could find the disk full later, which would kill a worker
        file.flush()
        yield file
