"""How long a server asks its client to wait."""

import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds, from `Retry-After` as a number or a date (RFC 9110) or from its form in ms."""
    for name, seconds in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers.get(name, "")) * seconds)
        except ValueError:
            continue
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return None if date is None else max(0.0, mktime_tz(date) - time.time())
    except (ValueError, OverflowError):
        return None
