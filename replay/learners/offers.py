"""For learners that keep a number per action, when each round offers only some of the actions."""

import numpy as np

from replay.arrays import Floats, Ints
from replay.learners.compiling import kernel


@kernel
def offered(codes: Ints) -> int:
    """How many actions a row offers. Its padding comes last."""
    count = len(codes)
    while count > 1 and codes[count - 1] < 0:
        count -= 1
    return count


@kernel
def gather(values: Floats, codes: Ints, out: Floats) -> None:
    for column in range(len(out)):
        out[column] = values[codes[column]]


@kernel
def scatter(q: Floats, spread: float, p: Floats) -> None:
    """Fill p with q, a share `spread` of it spread evenly, and with nothing for the padding."""
    for column in range(len(q)):
        p[column] = (1 - spread) * q[column] + spread / len(q)
    for column in range(len(q), len(p)):
        p[column] = 0.0


def grown(array: Floats, shape: tuple[int, ...], fill: float = 0.0) -> Floats:
    """The array, with room for actions or cells that it has not met before."""
    missing = [(0, max(0, wanted - size)) for size, wanted in zip(array.shape, shape, strict=True)]
    return np.pad(array, missing, constant_values=fill) if any(after for _, after in missing) else array
