"""Natural mistakes get a message that says what to type."""

import pytest

from estimators import local_polynomial, select_bandwidth


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["-m", "regression=nosuch,sine", "--cfg", "job"], "nosuch"),
        (["replay=1,2"], "give one replication"),
        (["measures=[coverage]"], "needs an estimator that has an `interval`"),
        (["interval=robust"], "estimators.NAME.interval=robust"),
        (["+experiment=edge"], "write +experiment=edge.yaml"),
        (["+paper=mine"], "write +paper=paper/mine.yaml"),
    ],
)
def test_on_the_command_line(smoothsim, write, arguments, words):
    write("edge.yaml", "n: 100")
    write("paper/mine.yaml", "studies: {a: {}}")
    assert words in smoothsim(*arguments, status=1).err


def test_a_selector_or_its_result_in_place_of_h():
    x, y = [0, 1, 2, 3, 4], [1, 3, 2, 5, 4]
    for h in "cv", select_bandwidth(x, y):
        with pytest.raises(ValueError, match=r"such as select_bandwidth\(x, y, 'cv'\).h"):
            local_polynomial(x, y, 2, h)
