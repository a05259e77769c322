"""The one training loop: seeded, resumable, in bf16 where the hardware has it."""

import math
import multiprocessing
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from stavos.errors import InputError
from stavos.networks.replay import Replayed
from stavos.runtime.process import core_count, use_one_thread

_REPORT_EVERY_S = 30
#: One worker draws this many in a row, so they may share what is costly to draw.
IN_A_ROW = 8


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float
    seed: int = 0
    weight_decay: float = 1e-2
    #: Adam with a polynomial decay, in place of AdamW with a warm-up and a cosine.
    poly: bool = False
    #: Muon for the hidden layers: from scratch, it learns more in each step than AdamW.
    muon: bool = field(default=False, repr=False)

    def rate(self, step: int) -> float:
        if self.poly:
            return float(self.learning_rate * (1 - step / self.steps) ** 0.9)
        warm = min(1, (step + 1) / min(100, 0.1 * self.steps))
        return self.learning_rate * warm * (0.51 + 0.49 * math.cos(math.pi * step / self.steps))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported()
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(
        device.type, torch.bfloat16, enabled=native, cache_enabled=device.type == "cpu"
    )


class _Numbered[Item](Dataset[Item]):
    def __init__(self, make: Callable[[int], Item]) -> None:
        self._make = make

    def __getitem__(self, number: int) -> Item:
        return self._make(number)


def drawn_ahead[Item](make: Callable[[int], Item], numbers: range) -> Iterator[Item]:
    """In order. Beside a GPU the other cores draw, in forks that share the recordings' memory."""
    forks = best_device().type == "cuda" and "fork" in multiprocessing.get_all_start_methods()
    workers = core_count() - 1 if forks else 0
    loader: DataLoader[Item] = DataLoader(
        _Numbered(make),
        IN_A_ROW,
        sampler=numbers,
        num_workers=workers,
        collate_fn=list,
        pin_memory=forks,
        worker_init_fn=lambda _: use_one_thread(),
        multiprocessing_context="fork" if workers else None,
    )
    return chain.from_iterable(loader)


class _Optimiser:
    def __init__(self, trained: list[nn.Parameter], schedule: Schedule) -> None:
        hidden = [schedule.muon and one.ndim > 1 and min(one.shape[:2]) >= 8 for one in trained]
        #: Muon takes matrices, so it is given views of the kernels.
        self._views = {one: _as_matrix(one.detach()) for one in compress(trained, hidden)}
        rest = [one for one in trained if one not in self._views]
        adam = torch.optim.Adam if schedule.poly else torch.optim.AdamW
        decay = schedule.weight_decay
        #: By their names in a checkpoint.
        self.parts: dict[str, torch.optim.Optimizer] = {
            "optimiser": adam(rest, betas=(0.9, 0.98), weight_decay=decay, fused=True)
        }
        if self._views:
            self.parts["muon"] = torch.optim.Muon(
                self._views.values(), weight_decay=decay, adjust_lr_fn="match_rms_adamw"
            )

    def step(self, rate: float) -> None:
        for kernel, view in self._views.items():
            view.grad = None if kernel.grad is None else _as_matrix(kernel.grad)
        for part in self.parts.values():
            part.param_groups[0]["lr"] = rate
            part.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    """A view of a channels-last kernel, with a row for each of its first channels."""
    return kernel.movedim(1, -1).view(len(kernel), -1)


def fit(
    network: nn.Module,
    draw: Callable[[np.random.Generator, int], dict[str, Tensor]],
    batch_loss: Callable[[dict[str, Tensor]], Tensor],
    schedule: Schedule,
    checkpoint: Path,
    purpose: str = "",
    replayed: bool = False,
) -> None:
    """Train in place, going on from `checkpoint` if it exists.

    Each step draws from a generator of its own, so a resumed run ends with the same weights as an
    unbroken one. `purpose` names the data and settings, which a resumed run must share.
    With `replayed`, every batch has the same shapes and takes the same path through `batch_loss`.
    """
    device = best_device()
    network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    optimiser = _Optimiser(trained, schedule)
    done, run = 0, f"{schedule} {purpose}"
    if checkpoint.exists():
        try:
            saved = dict(torch.load(checkpoint, device, weights_only=True))
        except Exception as error:  # it may be any file at all
            raise InputError(f"{checkpoint}: is not ours; choose another --out") from error
        if saved.get("run") != run:
            raise InputError(f"{checkpoint}: is of a run with other settings; choose another --out")
        network.load_state_dict(saved["network"])
        for name, part in optimiser.parts.items():
            part.load_state_dict(saved[name])
        done = saved["done"]
    checkpoint.parent.mkdir(parents=True, exist_ok=True)

    def gradients(names: list[str], *inputs: Tensor) -> list[Tensor]:
        network.zero_grad()
        with mixed_precision(device):
            loss = batch_loss(dict(zip(names, inputs, strict=True)))
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(trained, 1.0)
        for one in trained:  # a batch that overflows teaches nothing
            if one.grad is not None:
                one.grad.nan_to_num_(0, 0, 0)
        return [loss.detach()]

    losses: list[Tensor] = []
    reported = time.monotonic()
    steps = range(done, schedule.steps)
    batches = drawn_ahead(
        lambda step: draw(np.random.default_rng([abs(schedule.seed), step]), step), steps
    )
    for step, batch in zip(steps, batches, strict=True):
        torch.manual_seed(schedule.seed * 1_000_003 + step)
        inputs = [part.to(device, non_blocking=True) for part in batch.values()]
        if step == done:
            learn: Callable[..., Sequence[Tensor]] = partial(gradients, list(batch))
            learn = Replayed(learn, inputs) if replayed and device.type == "cuda" else learn
        losses.append(learn(*inputs)[0].clone())
        optimiser.step(schedule.rate(step))

        elapsed = time.monotonic() - reported
        if elapsed > _REPORT_EVERY_S or step + 1 == schedule.steps:
            left_min = elapsed / len(losses) * (schedule.steps - step - 1) / 60
            print(
                f"step {step + 1}/{schedule.steps}  loss {torch.stack(losses).mean():.4f}  "
                f"{left_min:.1f} min left",
                file=sys.stderr,
            )
            parts: dict[str, Any] = {"network": network, **optimiser.parts}
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save({**state, "done": step + 1, "run": run}, checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            losses, reported = [], time.monotonic()
    network.zero_grad()
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
