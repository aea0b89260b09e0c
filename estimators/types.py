"""Names for the kinds of array. Each function's docstring gives the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]
Index = int | np.integer[Any]
Indices = NDArray[np.uint32]
"""Unsigned, so that compiled code need not allow for counting from the end."""
