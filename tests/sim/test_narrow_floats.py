import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import sim


def test_single_precision_settings_are_the_decimals_that_were_typed():
    steps = np.arange(3, 14) / 100
    x = np.repeat(steps, 10)
    frame = pd.DataFrame({"x": x, "y": 10 * x + (x >= 0.08) + np.resize([-0.1, 0.1], len(x))})
    data = {"file": frame.astype("float32"), "breaks": np.float32([0.08]), "degree": 1}
    axes = {"x": np.float32(0.08), "h": pd.Series([0.05], dtype="Float32")}
    rows = sim.run(data=data, estimand="jump", replications=2, **axes).summary
    assert (set(rows.x), set(rows.h)) == ({0.08}, {0.05})
    assert_allclose(rows.truth, 1)
