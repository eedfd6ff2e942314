"""A kernel's reads of one input and writes of one output, in the order in which it makes them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


class Touches(NamedTuple):
    """Ranges of a tensor's bytes, each with the moment at which it is touched. The three arrays broadcast.

    Moments only order the touches. A read and a write at the same moment may come in either order.
    """

    moments: Numbers
    starts: Numbers
    lengths: Numbers | int


class Accesses(NamedTuple):
    reads: Touches
    writes: Touches
