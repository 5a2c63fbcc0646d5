"""The one array type that signatures name, and arrays made fit for kernels."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


def aligned_zeros(*shape: int) -> Array:
    """Beginning on a cache line, so that no row of four values straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 7)
    return spare[-spare.ctypes.data % 64 // 8 :][:size].reshape(shape)


def frozen(values: Array, dtype: type) -> Array:
    """Contiguous and read-only: a kernel is compiled anew for each kind of array that it meets."""
    view: Array = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
