"""Read narrow floats as the decimals that they stand for."""

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray


def widened(values: ArrayLike) -> NDArray:
    """Return an array in which each float32 or float16 is the shortest decimal that gives it.

    A plain cast turns a float32 0.08 into 0.0799999982, which lies to the left of a cutoff at 0.08.
    Values of any other type are returned as they are.

    Examples
    --------
    >>> widened(np.float32([0.08, 0.1])).tolist()
    [0.08, 0.1]
    """
    array = np.asarray(values)
    if array.dtype.type is np.float32:
        texts = pa.array(array.astype(np.float32).ravel()).cast(pa.large_string())
        return np.array(texts.cast(pa.float64())).reshape(array.shape)
    if array.dtype.type is np.float16:
        distinct, positions = np.unique(array.ravel(), return_inverse=True)
        return distinct.astype(str).astype(float)[positions].reshape(array.shape)
    return array
