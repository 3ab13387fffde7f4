"""The ways in which one call to the user's system fails."""


class CallError(Exception):
    """Its message is complete, and goes into the report."""


class MalformedError(CallError):
    def __str__(self) -> str:
        return f"malformed reply: {self.args[0]}"


class OutageError(CallError):
    """The system hung, went away or cannot be reached. After a few of these it is given up on."""
