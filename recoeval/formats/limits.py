"""Bounds on input, far above real files, so that a damaged one is refused early."""

from recoeval.core.errors import InputError

MIB = 1 << 20

MAX_LINE_BYTES = 64 * MIB
MAX_COLUMNS = 20_000
MAX_JSON_DEPTH = 100
MAX_RESPONSE_BYTES = 64 * MIB
MAX_DOCUMENT_CHARACTERS = 64 * MIB
MAX_SHEET_CELLS = 100_000_000
# Packed data may always unpack to the first size, and beyond it to a multiple of its own size.
# Real tables shrink to between a third and a thirtieth.
ALWAYS_UNPACKED_BYTES = 256 * MIB
MAX_UNPACK_RATIO = 100


def max_unpacked_bytes(packed_bytes: int) -> int:
    return max(ALWAYS_UNPACKED_BYTES, packed_bytes * MAX_UNPACK_RATIO)


def unpacks_too_far(place: str, packed_bytes: int, fix: str) -> InputError:
    return InputError(
        f"the file unpacks to more than {max_unpacked_bytes(packed_bytes) // MIB:,} MiB, "
        f"over {MAX_UNPACK_RATIO} times its own size",
        place,
        fix,
    )


def check_lines(data: bytes, place: str) -> None:
    start = 0
    while start + MAX_LINE_BYTES < len(data):
        last = data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
        if last < 0:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"a line is longer than {MAX_LINE_BYTES // MIB} MiB",
                f"{place}, line {line}",
                "write one row on each line",
            )
        start = last + 1
