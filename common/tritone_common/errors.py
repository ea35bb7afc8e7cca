"""How a stream or a request fails."""

_RETRYABLE_CODES = frozenset({"overloaded", "unavailable", "shutting_down", "expired"})


class TritoneError(Exception):
    """A stream or a request failed. If `retryable`, the same one may succeed later."""

    def __init__(self, code: str, message: str, retryable: bool | None = None) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.retryable = code in _RETRYABLE_CODES if retryable is None else retryable

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"

    @classmethod
    def parse(cls, text: str) -> "TritoneError":
        """The reverse of `str`, which is how an error crosses Triton."""
        code, _, message = text.partition(": ")
        return cls(code, message)
