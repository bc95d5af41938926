"""Noticing a server that takes truncations and does nothing."""


class TruncationWatch:
    """A server works in order. So one that answers a later request, but not the truncation, has ignored it."""

    def __init__(self, matters: bool) -> None:
        self._settled = not matters  # also once the server has answered a truncation, or has been reported
        self._waiting = False
        self._later_request: int | None = None
        self._passed_over = False

    def sent(self) -> None:
        self._waiting = True

    def answered(self) -> None:
        self._settled |= self._waiting

    def requested(self, request_id: int) -> None:
        if self._waiting:
            self._later_request = request_id

    def response_started(self, request_id: int | None) -> None:
        self._passed_over |= request_id is not None and request_id == self._later_request

    def take_verdict(self) -> bool:
        """At the end of a response: whether a truncation was ignored. It is true at most once."""
        ignored = self._passed_over and not self._settled
        self._settled |= ignored
        return ignored
