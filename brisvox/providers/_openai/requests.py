"""Which response, or which refusal, answers which of our requests."""

from brisvox._types.commands import RequestResponse


class RequestMatcher:
    """Matches responses to our requests, even on servers that do not echo a response's metadata."""

    def __init__(self) -> None:
        self.outstanding: int | None = None  # our request that has been neither answered nor refused
        self.automatic_due = False  # the server's VAD ended a turn, so the server will start the next response
        self.repeated: int | None = None  # the latest request that was sent a second time
        self._repeatable: RequestResponse | None = None
        self._contested: int | None = None  # the request that met another response, and so may yet be refused
        self._echoes = False  # the server has shown that it echoes metadata

    def requested(self, request: RequestResponse, *, during_response: bool) -> None:
        self.outstanding = request.request_id
        self._repeatable = request
        if during_response:
            self._contested = request.request_id

    def turn_ended(self, *, during_response: bool) -> None:
        self.automatic_due = not during_response

    def interrupted(self) -> None:
        """The caller spoke, or we cancelled, so nobody waits for what was due."""
        self.automatic_due = False
        self._repeatable = None

    def started(self, echoed: int | None) -> int | None:
        """The request that a new response answers, or None if the server began it unasked."""
        if echoed is not None:
            self._echoes = True
            return self.settle(echoed)
        by_itself = self.automatic_due or self._echoes
        self.automatic_due = False
        if not by_itself:
            return self.settle(self.outstanding)
        if self.outstanding is not None:
            self._contested = self.outstanding
        return None

    def lost_race(self, quoted: int | None) -> int | None:
        """The request that was refused because of another response. A late refusal is never put on a newer request."""
        return self._contested if quoted is None else quoted

    def take_repeat(self, request_id: int) -> RequestResponse | None:
        """That request, if it is still wanted. It is given only once."""
        request = self._repeatable
        if request is None or not request.request_id == request_id == self.outstanding:
            return None
        self._repeatable = None
        self._contested = None
        self.repeated = request_id
        return request

    def settle(self, request_id: int | None) -> int | None:
        if request_id == self.outstanding:
            self.outstanding = None
        if request_id == self._contested:
            self._contested = None
        return request_id
