"""The one rule for which estimates pair and compete: those that aim at the same thing."""

from typing import Any

import numpy as np

KEY = "estimand key"
"""The column that names what an estimator aims at, such as "value 0" or "jump 1". With its space,
it cannot be the name of a user's bundle or measure."""

STATED = "stated"
"""The key of a truth that the study gives. It meets any estimand that has the same value."""


def same_target(key: Any, truth: Any, other_key: Any, other_truth: Any) -> Any:
    """Return whether two estimates at the same x aim at the same thing. It works elementwise.

    Examples
    --------
    >>> bool(same_target("value 0", 0.0, "jump 0", 0.0))
    False
    >>> bool(same_target("value 0", 0.0, STATED, 0.0))
    True
    """
    same_kind = (key == other_key) | (key == STATED) | (other_key == STATED)
    return same_kind & (np.abs(truth - other_truth) <= 1e-14 + 1e-12 * np.abs(other_truth))
