"""The retry policy for services, programs and model servers: whether to try again, and when."""

import math
import random
import time
from collections.abc import Mapping

LONGEST_WAIT = 120.0
_LONGEST_BACKOFF = 8.0


class RetryPolicy:
    """Exponential backoff with jitter, unless the server says how long to wait.

    retries     Further attempts for each call.
    first_wait  Seconds before the first of them.
    patience    Seconds without any answer, after which no call is retried.
    timeouts    Whether a call that ran out of time is retried.
    """

    def __init__(
        self,
        retries: int = 0,
        *,
        first_wait: float = 0.25,
        patience: float = math.inf,
        timeouts: bool = True,
    ) -> None:
        self.retries, self.timeouts = retries, timeouts
        self._first_wait, self._patience = first_wait, patience
        self._not_before = 0.0
        self._failing_since: float | None = None

    def wait_after(self, attempts: int, asked: float | None) -> float | None:
        """Return the seconds until a failed call's next attempt, or None if it gets none.

        `asked` is the wait that the server asked for. It holds back all other calls too.
        """
        now = time.monotonic()
        since = self._failing_since = self._failing_since or now
        # A draw from the global generator would be taken for a draw by the user's code.
        jitter = random.SystemRandom().uniform(0.75, 1)
        backoff = jitter * min(_LONGEST_BACKOFF, self._first_wait * 2 ** min(attempts - 1, 8))
        wait = backoff if asked is None else asked
        if attempts > self.retries or wait > min(LONGEST_WAIT, self._patience - (now - since)):
            return None
        if asked is not None:
            self.hold_back(asked)
        return max(wait, self.held_back())

    def hold_back(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    def held_back(self) -> float:
        """Return the seconds that any call must still wait."""
        return max(0.0, self._not_before - time.monotonic())

    def note_answer(self) -> None:
        self._failing_since = None


def asked_wait(headers: Mapping[str, str]) -> float | None:
    """Seconds, from `Retry-After` as a number or a date (RFC 9110) or from its form in ms."""
    from email.utils import mktime_tz, parsedate_tz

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
