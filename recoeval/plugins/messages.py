"""A failure of the user's code as one line for the report."""

from pathlib import Path

from recoeval.core.errors import RecoevalError
from recoeval.core.secrets import hide

_LONGEST_MESSAGE = 500


def describe_exception(error: BaseException) -> str:
    """Its kind, message and innermost line, with the file's name and not its path."""
    import traceback

    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if "importlib" not in frame.filename
        and not Path(frame.filename).is_relative_to(Path(__file__).parents[1])
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    try:
        return f"{type(error).__name__}: {error}{place}"
    except Exception:
        return f"{type(error).__name__}{place}"


def crash_text(error: BaseException) -> str:
    if isinstance(error, RecoevalError):
        return one_short_line(error.one_line())
    return one_short_line(describe_exception(error))


def one_short_line(text: str) -> str:
    """Secrets go first, since one that is cut in half would no longer be found."""
    line = " ".join(hide(text).split()).encode(errors="replace").decode()
    if len(line) <= _LONGEST_MESSAGE:
        return line
    return f"{line[: _LONGEST_MESSAGE - 100]} ... {line[-95:]}"
