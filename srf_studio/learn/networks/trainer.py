"""Optimization steps on the CPU or a GPU."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from srf_studio.learn.networks.batches import BatchSampler, stack_examples
from srf_studio.learn.networks.muon import Muon
from srf_studio.learn.networks.task import TrainingTask

_MUON_RATE, _ADAM_RATE, _WEIGHT_DECAY = 0.006, 0.002, 0.02
_GPU_RATE_FACTOR = 0.5  # A GPU takes many more steps.
_VALIDATION_BATCH_COUNT, _VALIDATION_BATCH_SIZE, _VALIDATION_PATCH_SIZE = 6, 8, 128
_WARM_UP_STEPS_BEFORE_CAPTURE = 3


class _BatchConfig(NamedTuple):
    early: tuple[int, int]
    late: tuple[int, int]
    """(Batch size, patch size). Small patches train faster but have more boundary effects."""
    whole_example_count: int
    """The batch size of a task that does not use patches."""
    pool_size: int
    worker_count: int


_BATCH_CONFIGS = {
    "cpu": _BatchConfig((12, 64), (8, 96), 4, 64, 0),
    "cuda": _BatchConfig((48, 96), (24, 160), 32, 512, 7),
}


class Trainer:
    """Muon for the network's convolutions, Adam for the filters and the rest."""

    def __init__(self, task: TrainingTask, seed: Sequence[int]) -> None:
        self._task, self._on_gpu = task, torch.cuda.is_available()
        self._device = device = torch.device("cuda" if self._on_gpu else "cpu")
        # bfloat16 is 1.5 times as fast on CPUs that support it, and much slower on others.
        self._autocast = torch.autocast(
            device.type,
            torch.bfloat16,
            self._on_gpu or bool(torch.cpu.get_capabilities().get("avx512_bf16")),
            cache_enabled=False,
        )
        self._batch_config = batch_config = _BATCH_CONFIGS[device.type]
        self._batch_sampler = BatchSampler(
            task, seed, device, batch_config.pool_size, batch_config.worker_count
        )
        torch.backends.cudnn.benchmark = True
        for network in filter(None, (task.network, task.teacher)):
            network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        convolutions = (layer for layer in task.network.modules() if isinstance(layer, nn.Conv2d))
        muon_weights = {
            layer.weight: None for layer in convolutions if min(layer.weight.shape[:2]) >= 16
        }
        adam_weights = [
            weight for weight in task.network.parameters() if weight not in muon_weights
        ]
        self._muon_rate, self._adam_rate = (torch.zeros((), device=device) for _ in range(2))
        self._muon = Muon(muon_weights)
        self._adam = torch.optim.Adam(
            adam_weights, self._adam_rate, (0.9, 0.99), fused=True, capturable=self._on_gpu
        )
        self._captured_step: _CapturedStep | None = None
        self._captured_phase = False, False

    @cached_property
    def _validation_batches(self) -> list[list[Tensor]]:
        task, rng = self._task, np.random.default_rng(0)
        size = _VALIDATION_PATCH_SIZE if task.uses_patches else task.example_size
        batches = (
            [task.create_example(rng, True) for _ in range(_VALIDATION_BATCH_SIZE)]
            for _ in range(_VALIDATION_BATCH_COUNT)
        )
        return [
            [part.to(self._device) for part in stack_examples(batch, size)] for batch in batches
        ]

    def run_step(self, rate: float, *, late: bool, freeze_batch_norm: bool) -> None:
        """Run one optimization step. `rate` is a fraction of the full learning rate."""
        rate *= _GPU_RATE_FACTOR if self._on_gpu else 1
        self._muon_rate.fill_(_MUON_RATE * rate)
        self._adam_rate.fill_(_ADAM_RATE * rate)
        config, example_size = self._batch_config, self._task.example_size
        batch_size, patch_size = config.late if late else config.early
        if not self._task.uses_patches:
            batch_size, patch_size = config.whole_example_count, example_size
        batch = self._batch_sampler.sample_batch(batch_size, min(patch_size, example_size))
        phase = late, freeze_batch_norm
        if not self._on_gpu:
            self._update_weights(batch, freeze_batch_norm)
            return
        if self._captured_step is None or phase != self._captured_phase:
            self._captured_step = _CapturedStep(
                partial(self._update_weights, batch, freeze_batch_norm), batch
            )
            self._captured_phase = phase
        self._captured_step.replay_step(batch)

    @torch.no_grad()
    def compute_validation_loss(self) -> float:
        self._task.network.eval()
        return float(
            np.mean(
                [float(self._task.compute_losses(part).mean()) for part in self._validation_batches]
            )
        )

    def _update_weights(self, batch: list[Tensor], freeze_batch_norm: bool) -> None:
        network = self._task.network.train(not freeze_batch_norm)
        network.zero_grad()
        torch.set_flush_denormal(True)  # Denormal gradients are slow on the CPU.
        with self._autocast:
            loss = self._task.compute_losses(batch).mean()
        loss.backward()
        torch.set_flush_denormal(False)
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for weight in network.parameters():
            assert weight.grad is not None
            weight.grad.nan_to_num_(0, 0, 0)
        self._adam.step()
        self._muon.update_weights(self._muon_rate, _WEIGHT_DECAY)


class _CapturedStep:
    """A step captured as a CUDA graph, since launch overhead dominates its ~1000 small kernels."""

    def __init__(self, step: Callable[[], None], inputs: list[Tensor]) -> None:
        self._inputs, self._graph = inputs, torch.cuda.CUDAGraph()
        capture_stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(capture_stream):
            for _ in range(_WARM_UP_STEPS_BEFORE_CAPTURE):
                step()
        with torch.cuda.graph(self._graph, stream=capture_stream):
            step()

    def replay_step(self, batch: list[Tensor]) -> None:
        for static_input, part in zip(self._inputs, batch, strict=True):
            static_input.copy_(part)
        self._graph.replay()
