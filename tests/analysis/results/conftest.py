import pytest

from sim.summary.predictions import theory_columns


@pytest.fixture
def one_model(monkeypatch):
    """Halve the time of many short runs of one model: find its theory once, and draw no example."""
    found = {}

    def once(theory, smoother, *cells):
        key = smoother, *(values.tobytes() for values in cells)
        if key not in found:
            found[key] = theory_columns(theory, smoother, *cells)
        return found[key]

    monkeypatch.setattr("sim.summary.predictions.theory_columns", once)
    monkeypatch.setattr("sim.running.simulation.illustration", lambda *_: {})
