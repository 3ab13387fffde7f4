"""Checks that the old side really was another system, since otherwise the gate could never fail."""

from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from recoeval.hosting.redirect.sitecustomize import ESCAPED, RAN, READ, STARTED, TARGET
from recoeval.model.job import Job
from recoeval.model.records.results import OUTSIDE, REWRITTEN, Footprint
from recoeval.pipeline.against.checkout import Checkout, NoComparisonError
from recoeval.pipeline.against.running import Ran
from recoeval.pipeline.footprint import named_paths
from recoeval.report.blocks import listed

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_SAVED_OUTPUT = ("file", "vectors")


def check_services(old: Job, new: Job) -> None:
    before, after = (
        {_address(url) for part in job.system.parts.values() if (url := getattr(part, "url", ""))}
        for job in (old, new)
    )
    if before & after:
        raise NoComparisonError(
            "same-service",
            "Both sides would ask the service at the same URL, so nothing would be compared. Start "
            "the old service too, and name it with drift.url=URL; or gate on a stored baseline.",
        )


def _address(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    host = _LOOPBACK[0] if parts.hostname in _LOOPBACK else parts.hostname
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    return host, port, parts.path.rstrip("/"), parts.query


def check_code(checkout: Checkout, ran: Ran, changed: Collection[Path], revision: str) -> None:
    """`changed` are the tracked files whose copy differs from the work tree's."""
    stale = (Path(path) for path in ran.used[READ] if Path(path) in changed)
    escaped = [*map(Path, ran.used[ESCAPED]), *(p for p in stale if p not in checkout.data)]
    if escaped:
        raise NoComparisonError(
            "work-tree-code",
            f"The system of {revision} used {checkout.name(escaped[0])} from the work tree, so it "
            "was not the old system. Have your code find it by import or by a relative path.",
        )


def check_differs(checkout: Checkout, old: Job, new: Job, ran: Ran, revision: str) -> None:
    """A part whose whole content is outside git, under the same settings, is the same part."""
    if any(old.config[group] != new.config[group] for group in ("retriever", "strategy")):
        return
    tracked_code = [path for path in ran.used[RAN] if not checkout.is_shared(Path(path))]
    for part in old.system.parts.values():
        outside: list[Path] = []
        if part.type in _SAVED_OUTPUT:
            paths = [path for _, path in named_paths(part)]
            outside = paths if all(map(checkout.is_shared, paths)) else []
        elif part.type == "python":
            if not ran.used[STARTED]:
                text = f"The Python of {revision}'s system cannot show which code it ran."
                raise NoComparisonError("unproven-code", text)
            outside = [Path(p) for p in ran.used[TARGET] if checkout.is_shared(Path(p))]
            outside *= new.drift.python is None
        elif part.type == "command" and not tracked_code:
            outside = _untracked_program(checkout, getattr(part, "argv", ()))
        if outside and not (part.type == "python" and tracked_code):
            raise NoComparisonError(
                "untracked-system",
                f"{checkout.name(outside[0])} is not tracked at {revision}, so both sides would "
                "use the same file and nothing would be compared. Commit it, or gate on a stored "
                "baseline.",
            )


def _untracked_program(checkout: Checkout, argv: Collection[str]) -> list[Path]:
    words = (Path(word) for own in argv for word in own.split() if len(word) < 255)
    files = [path for path in words if checkout.in_copy(path).is_file()]
    inside = [path for path in files if checkout.in_copy(path).is_relative_to(checkout.copy)]
    return inside if all(map(checkout.is_shared, inside)) else []


def check_own_cache(old: Footprint, new: Footprint, revision: str) -> None:
    """Today's system ran first, and what it wrote at a full path cannot be hidden."""
    read = [name for name, hashed in old.files.items() if hashed != REWRITTEN]
    if shared := [name for name in read if name.startswith(OUTSIDE) and name in new.built]:
        raise NoComparisonError(
            "shared-cache",
            f"The system of {revision} read {listed(shared)}, which today's had just written. Keep "
            "such a cache at a relative path, where each side has its own.",
        )
