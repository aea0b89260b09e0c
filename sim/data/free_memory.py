"""How much memory is free, and the refusal of what would need more."""

import psutil

from analysis.errors import StudyError

ROW_BYTES = 64
"""The least that any study needs for each row of a sample."""


def available_bytes() -> int:
    """Return what the machine has free, or what a limit on this process leaves, if that is less."""
    free, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free = min(free, limit - process.memory_info().vms)
    return free


def refuse_past_memory(needs: dict[str, int]) -> None:
    """Raise an error that names the largest need, if the needs together exceed the free memory."""
    if sum(needs.values()) > (free := available_bytes()):
        raise StudyError(
            f"{max(needs, key=needs.__getitem__)} would take about {sum(needs.values()) / 1e9:.1f} "
            f"GB, past the limit of the {free / 1e9:.1f} GB of memory that are free"
        )
