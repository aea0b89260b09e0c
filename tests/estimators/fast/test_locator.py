import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from estimators.fast.locator import locate, locator

compiled_locate = numba.njit(lambda among, x, found: locate(among, x, found))

EDGES = {
    "one": [2.0],
    "even": np.linspace(-1, 1, 201),
    "crowded": np.geomspace(1e-30, 1, 500),
    "neighbours": 1 + np.arange(9) * 2.0**-52,
    "range underflows": [0, 5e-324],
    "range overflows": [-1.7e308, 0, 1.7e308],
}


@pytest.mark.parametrize("name", EDGES)
def test_locate_is_searchsorted(name):
    edges = np.array(EDGES[name], dtype=float)
    beside = [np.nextafter(edges, end) for end in (-np.inf, np.inf)]
    x = np.concatenate([edges, *beside, np.linspace(-3, 3, 1001), [-np.inf, np.inf]])
    found = np.empty(len(x), np.uint32)
    compiled_locate(locator(edges, 4), x, found)
    assert_array_equal(found, np.searchsorted(edges, x, side="right"))
