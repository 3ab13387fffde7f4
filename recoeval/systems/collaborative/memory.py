"""How much memory this process may still take."""

import sys
from contextlib import suppress
from pathlib import Path

from recoeval.core.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    """The least that the machine, a container's limit and `ulimit -v` leave."""
    import psutil

    own = psutil.Process().memory_info()
    room = [psutil.virtual_memory().available]
    for name in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            room.append(int(Path(name).read_text()) - own.rss)
    if sys.platform == "linux":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            room.append(limit - own.vms)
    return max(0, int(min(room)))


def check_memory(needed: int, items: int, place: str, fix: str) -> None:
    if (free := free_bytes()) < needed:
        cause = f"the model needs {needed / 1e9:,.1f} GB of memory for {items:,} items"
        raise InputError(f"{cause}, and {free / 1e9:,.1f} GB is free", place, fix)
