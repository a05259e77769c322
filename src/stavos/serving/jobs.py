"""Jobs and screens as clients see them. protos/stavos/v1/gateway.proto describes the fields."""

from dataclasses import dataclass
from enum import StrEnum, auto

from stavos.blastocyst.results import Morphology
from stavos.errors import CancelledError, error_for
from stavos.experiments.plate import Place
from stavos.results import Heart, Summary


class State(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    CANCELLED = auto()


@dataclass(frozen=True)
class Job:
    id: str
    state: State
    name: str = ""
    screen_id: str = ""
    place: Place | None = None
    created_s: float = 0.0
    attempts: int = 0
    summary: Summary | None = None
    morphology: Morphology | None = None
    artifacts: tuple[str, ...] = ()
    error_code: str = ""
    error: str = ""
    hearts: tuple[Heart, ...] = ()
    release: str = ""
    model_sha256: str = ""

    @property
    def ended(self) -> bool:
        return self.state not in (State.QUEUED, State.RUNNING)

    def raise_unless_succeeded(self) -> None:
        if self.state is State.FAILED:
            raise error_for(self.error_code, self.error)
        if self.state is not State.SUCCEEDED:
            raise CancelledError(f"job {self.id} is {self.state}")


@dataclass(frozen=True)
class Screen:
    id: str
    name: str
    job_count: int
    ended_count: int
