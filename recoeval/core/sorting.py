"""Stable orders of a log's rows."""

import numpy as np

from recoeval.core.arrays import Floats, Ints, Mask


def stable_order(values: Ints | Floats) -> Ints:
    """A stable argsort. Whole numbers are packed with their positions, which sorts far faster."""
    size = len(values)
    if (values[1:] >= values[:-1]).all():
        return np.arange(size)
    lowest, bits = values.min(), size.bit_length()
    fits = float(values.max()) - float(lowest) < 2.0 ** min(53, 62 - bits)
    if not fits or (values.dtype.kind == "f" and (values != np.floor(values)).any()):
        return np.argsort(values, kind="stable")
    packed: Ints = (values - lowest).astype(np.int64)
    packed <<= bits
    packed |= np.arange(size)
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def oldest_first(users: Ints, times: Floats | None) -> Ints:
    """The positions by user and then by time. Ties keep their order, and no time is the latest."""
    if times is None:
        return stable_order(users)
    by_time = stable_order(times)
    return by_time[stable_order(users[by_time])]


def first_positions(users: Ints, items: Ints) -> Ints:
    """Where each pair of user and item first stands, in the order of user and then item."""
    pairs = users.astype(np.int64) * (int(items.max(initial=0)) + 1) + items
    order = stable_order(pairs)
    return order[np.diff(pairs[order], prepend=-1) > 0]


def is_first(users: Ints, items: Ints) -> Mask:
    firsts = np.zeros(len(users), bool)
    firsts[first_positions(users, items)] = True
    return firsts
