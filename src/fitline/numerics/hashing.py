"""Numbers that look random but depend on a row alone, however the table is cut into batches."""

import numpy as np

from fitline.numerics.arrays import Array


def scrambled(bits: Array) -> Array:
    """The SplitMix64 finaliser: a fixed one-to-one map of 64-bit integers that looks random."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def draws(positions: Array, salt: int = 0) -> Array:
    """Evenly spread from 0 to 1. Each `salt` gives others."""
    return (scrambled(positions.astype(np.uint64) + np.uint64(1 + (salt << 44))) >> 11) * 2.0**-53
