"""A fuzzy vault: a key that is stored openly, and that only a holder of enough secrets gets back.

This is the vault of Juels and Sudan, in the compact form of Dodis, Ostrovsky, Reyzin and Smith
("Fuzzy Extractors", 2008, section 6.2). Each secret is hashed to a number modulo a prime. The vault
is the polynomial that has a sample of these numbers as roots, without its lowest `needed - 1`
coefficients and with the key added to the next one. At those roots it therefore equals a polynomial
of degree `needed - 1` whose leading coefficient is the key. Any `needed` roots determine that one.
Fewer give a random number, as do any `needed` numbers of which one is no root.
"""

import random
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import blake2b
from math import comb

from recoeval.model.records.results import Vault

_PRIME, _WIDTH = 2**127 - 1, 16
# The expected number of roots, which keeps a vault at about 2 kB.
_SAMPLE = 96
# In one try, this many numbers are each tested together with the same `needed - 1` others.
_LAST_ONES = 12


def locked(key: int, numbers: Sequence[int], needed: int) -> Vault:
    """Return a vault with the key, which opens for any `needed` of the numbers that it samples."""
    # Git keeps the earlier vaults, and two with most roots in common would give away the others.
    nonce = as_bytes(as_number(b"nonce" + b"".join(map(as_bytes, [key, *numbers]))))
    coefficients = [1]
    for root in _sample(numbers, len(numbers), nonce):
        pairs = zip([0, *coefficients], [*coefficients, 0], strict=True)
        coefficients = [(lower - root * own) % _PRIME for lower, own in pairs]
    first, *rest = coefficients[needed - 1 :]
    text = b64encode(nonce + b"".join(map(as_bytes, [(first + key) % _PRIME, *rest]))).decode()
    return Vault(key_id(key), len(numbers), needed, text)


def unlocked(vault: Vault, numbers: Sequence[int], tries: int) -> int | None:
    """Return the key, if enough of the vault's secrets are among these numbers."""
    needed, count, content = vault.needed, vault.size, b64decode(vault.polynomial)
    nonce, *parts = (content[at : at + _WIDTH] for at in range(0, len(content), _WIDTH))
    stored = list(map(int.from_bytes, parts))
    xs = _sample(numbers, count, nonce)
    ys = [_value_at(x, stored) * pow(x, needed - 1, _PRIME) % _PRIME for x in xs]

    @cache
    def inverse(one: int, other: int) -> int:
        return pow(xs[one] - xs[other], -1, _PRIME)

    draw = random.Random(0)
    for _ in range(min(tries, 30 * comb(len(xs), needed))):
        chosen = draw.sample(range(len(xs)), min(len(xs), needed - 1 + _LAST_ONES))
        points = [(at, ys[at]) for at in chosen]
        # Newton's divided differences. The last of them is the leading coefficient.
        for _ in range(needed - 1):
            pivot, level = points.pop()
            points = [(at, (y - level) * inverse(at, pivot) % _PRIME) for at, y in points]
        for _, key in points:
            if key_id(key) == vault.key_id:
                return key
    return None


def as_number(content: bytes) -> int:
    return int.from_bytes(blake2b(content, digest_size=_WIDTH).digest()) % _PRIME


def as_bytes(number: int) -> bytes:
    return number.to_bytes(_WIDTH)


def key_id(key: int) -> str:
    return blake2b(as_bytes(key), digest_size=12, person=b"key id").hexdigest()


def _sample(numbers: Sequence[int], count: int, nonce: bytes) -> list[int]:
    """Pick the numbers below a bound, and hash them into the polynomial's roots.

    The bound follows from the count alone. One taken from a secret would give that secret away.
    """
    bound = _PRIME * _SAMPLE // count
    return sorted({as_number(nonce + as_bytes(number)) for number in numbers if number < bound})


def _value_at(x: int, coefficients: Sequence[int]) -> int:
    value = 0
    for coefficient in reversed(coefficients):
        value = (value * x + coefficient) % _PRIME
    return value
