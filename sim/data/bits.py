"""Random bits from several SFC64 generators side by side, which vector instructions step at once.

SFC64 is Doty-Humphrey's small fast chaotic generator. Its state is three 64-bit words and a
counter. Each step gives word = a + b + counter, adds 1 to the counter, and sets

    a, b, c = b ^ (b >> 11), c + (c << 3), (c rotated left by 24) + word.

Each lane gives exactly what numpy's SFC64 gives from the same state, at several times its speed.

References
----------
Doty-Humphrey, C. PractRand, a library of random number generators and their tests.
<https://pracrand.sourceforge.net/RNG_engines.txt>
"""

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import compiled
from estimators.fast.quads import aligned
from estimators.types import Floats, Index

LANES = 64
_BITS_OF_ONE = np.float64(1).view(np.uint64)
_COUNTER, SCRATCH = 3, 4
_POOL_SIZE = 4
_FACTORS = np.cumprod([0x8B51F9DD] + [0x58F38DED] * 6 * LANES, dtype=np.uint32)
"""The factors of the hash by which a SeedSequence stretches its pool, which numpy keeps fixed."""
Stream = NDArray[np.uint64]
"""Rows a, b and c, with one generator in each column. Row 3 starts with their common counter.

The eight rows from `SCRATCH` on are free for whoever draws from it.
"""


def new_stream(seed: np.random.SeedSequence) -> Stream:
    """Seed each lane as numpy seeds SFC64: three words from the sequence, then twelve rounds.

    The words are those of `seed.generate_state`, which would make a small study a tenth slower.
    """
    stream = aligned((SCRATCH + 8) * LANES).view(np.uint64).reshape(-1, LANES)
    _seed_lanes(seed.pool, stream, stream[SCRATCH], np.empty(LANES))
    return stream


@compiled
def _seed_lanes(pool: NDArray[np.uint32], stream: Stream, step: Stream, t: Floats) -> None:
    for k in range(3 * LANES):
        word = np.uint64(0)
        for j in 2 * k + 1, 2 * k:  # A word's high half, and then its low one.
            half = np.uint32((pool[j % _POOL_SIZE] ^ _FACTORS[j]) * _FACTORS[j + 1])
            word = word << np.uint64(32) | np.uint64(half ^ (half >> np.uint32(16)))
        stream[k % 3, k // 3] = word
    stream[_COUNTER, 0] = 1
    for _ in range(12):
        next_uniforms(stream, np.int64(LANES), np.int64(1), step, t)


@compiled
def next_uniforms(stream: Stream, count: Index, bits: Index, step: Stream, t: Floats) -> None:
    """Write the next uniform numbers as (step + t) / 2**bits, with t in [0, 1) to 52 bits.

    `count` is rounded up to a multiple of LANES, and the arrays must have room for that.
    """
    a_lanes, b_lanes, c_lanes, counter = stream[0], stream[1], stream[2], stream[_COUNTER, 0]
    for start in range(0, count, LANES):
        steps, places = step[start:], t[start:]
        for lane in range(len(a_lanes)):
            a, b, c = a_lanes[lane], b_lanes[lane], c_lanes[lane]
            word = a + b + counter
            a_lanes[lane] = b ^ (b >> np.uint64(11))
            b_lanes[lane] = c + (c << np.uint64(3))
            c_lanes[lane] = ((c << np.uint64(24)) | (c >> np.uint64(40))) + word
            steps[lane] = word >> np.uint64(64 - bits)
            mantissa = word << np.uint64(bits) >> np.uint64(12)
            places[lane] = np.uint64(mantissa | _BITS_OF_ONE).view(np.float64) - 1.0
        counter += np.uint64(1)
    stream[_COUNTER, 0] = counter
