"""The ways in which one call to the user's system fails."""


class CallError(Exception):
    """Its message is complete, and goes into the report.

    `is_passing`: the same call may succeed later. `wait`: the seconds that the system asked for.
    """

    def __init__(
        self, message: str, *, is_passing: bool = False, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.is_passing, self.wait = is_passing, wait


class MalformedError(CallError):
    def __str__(self) -> str:
        return f"malformed reply: {self.args[0]}"


class UnrecognisedError(MalformedError):
    """It has none of the parts of a reply, so it may be a stray line and no reply at all."""


class OutageError(CallError):
    """The system hung, went away or cannot be reached. After a few of these it is given up on."""
