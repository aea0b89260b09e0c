import numpy as np
import pandas as pd

from analysis.results.files import from_csv, to_csv


def test_a_column_may_mix_texts_numbers_and_both_kinds_of_gap():
    mixed = pd.Series(["3.10", "=1", 1, True, 0.5, None, np.nan], dtype=object)
    lines = to_csv(pd.DataFrame({"label": mixed, "n": 7})).splitlines()
    assert lines[1:] == ["3.10,7", "'=1,7", "1,7", "True,7", "0.5,7", ",7", ",7"]


def test_names_that_look_like_numbers_read_back_as_typed():
    names = ["3.1", "3.10", "007", "1e3", "NA", "-x"]
    assert from_csv(to_csv(pd.DataFrame({"estimator": names})).encode()).estimator.tolist() == names
