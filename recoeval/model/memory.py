"""How much memory is free, so that work which would not fit is refused before it starts."""

import sys
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> int:
    """Return the free memory: the least that the machine, a container and `ulimit -v` leave."""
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
