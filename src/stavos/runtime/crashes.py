"""How a recording that kills its process is told from those that were only beside it."""

from collections.abc import Collection

#: A recording that was in hand at this many crashes runs alone from then on. If it is the cause, it
#: then takes no other down with it, and those that stood beside it finish.
_SUSPECT_CRASHES = 2
MOST_CRASHES = 5


def may_start(crashes: int, of_running: Collection[int]) -> bool:
    """Given the crashes that it has been in hand at, and those of the recordings now running."""
    return not of_running or max(crashes, *of_running) < _SUSPECT_CRASHES


def given_up(name: str, crashes: int) -> str | None:
    """Why a recording is not tried again, if it is not."""
    if crashes < MOST_CRASHES:
        return None
    return f"{name}: its analysis crashed {crashes} times, or ran out of memory"
