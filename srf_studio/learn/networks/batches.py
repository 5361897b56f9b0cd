"""Batches of patches sampled from a pool of examples.

Noise simulation and estimation need a region larger than a patch, so each example provides several
patches. Each patch is used once; otherwise the network memorizes its noise or defects.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from srf_studio.core.arrays import Array
from srf_studio.learn.networks.task import Example, TrainingTask

_ALIGNMENT = 4
_CHUNK_SIZE = 8


class BatchSampler:
    """Keeps `pool_size` examples on `device`, while any worker processes generate the next pool."""

    def __init__(
        self,
        task: TrainingTask,
        seed: Sequence[int],
        device: torch.device,
        pool_size: int,
        worker_count: int,
    ) -> None:
        self._task = task
        self._device, self._chunks_per_pool = device, pool_size // _CHUNK_SIZE
        loader = DataLoader(
            _ExampleChunks(task, seed),
            None,
            num_workers=worker_count,
            prefetch_factor=self._chunks_per_pool // worker_count + 1 if worker_count else None,
        )
        self._chunks = iter(loader)
        self._rng = torch.Generator(device).manual_seed(hash(tuple(seed)))
        self._pool: list[Tensor] = []
        self._unused_patches, self._patch_size = torch.empty(0), 0

    def sample_batch(self, count: int, patch_size: int) -> list[Tensor]:
        """Return `count` patches, with the same crop and flips for all maps of an example."""
        if patch_size != self._patch_size or len(self._unused_patches) < count:
            self._refill_pool(patch_size)
        selected, self._unused_patches = self._unused_patches[:count], self._unused_patches[count:]
        example_indices, starts = selected[:, 0], selected[:, 1:].T[..., None]
        mirrored = self._sample_integers(2, 2, count, 1).bool() & self._task.allows_mirroring

        def extract_patches(maps: Tensor) -> Tensor:
            step = self._task.example_size // maps.shape[-1]
            positions = starts // step + torch.arange(patch_size // step, device=self._device)
            rows, columns = torch.where(mirrored, positions.flip(2), positions)
            patches = maps[example_indices[:, None, None], :, rows[:, :, None], columns[:, None]]
            return patches.contiguous().permute(0, 3, 1, 2)

        return [
            extract_patches(part) if part.ndim == 4 else part[example_indices]
            for part in self._pool
        ]

    def _refill_pool(self, patch_size: int) -> None:
        """Load a new pool, and shuffle the (example index, top, left) rows of its patches."""
        chunks = islice(self._chunks, self._chunks_per_pool)
        self._pool = [torch.cat(part).to(self._device) for part in zip(*chunks, strict=True)]
        # A small overlap allows random shifts of the patches relative to the JPEG block grid.
        example_size = self._task.example_size
        starts = torch.arange(example_size // patch_size, device=self._device) * (
            patch_size - _ALIGNMENT
        )
        examples = torch.arange(len(self._pool[0]), device=self._device)
        shifts = self._sample_integers(
            (example_size - patch_size - int(starts[-1])) // _ALIGNMENT + 1, len(examples), 2
        )
        patches = torch.cartesian_prod(examples, starts, starts)
        patches[:, 1:] += shifts[patches[:, 0]] * _ALIGNMENT
        order = torch.randperm(len(patches), generator=self._rng, device=self._device)
        self._unused_patches, self._patch_size = patches[order], patch_size

    def _sample_integers(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, generator=self._rng, device=self._device)


class _ExampleChunks(IterableDataset[list[Tensor]]):
    def __init__(self, task: TrainingTask, seed: Sequence[int]) -> None:
        self._create_example, self._size, self._seed = task.create_example, task.example_size, seed

    def __iter__(self) -> Iterator[list[Tensor]]:
        if worker := get_worker_info():
            cv2.setNumThreads(0)
        rng = np.random.default_rng([*self._seed, worker.id if worker else 0])
        while True:
            yield stack_examples(
                [self._create_example(rng, False) for _ in range(_CHUNK_SIZE)], self._size
            )


def stack_examples(examples: Sequence[Example], patch_size: int) -> list[Tensor]:
    """Stack each component of `examples`, cropped or symmetrically padded to `patch_size`."""
    fitted = (
        [_crop_or_pad(part, patch_size / np.shape(parts[0])[-1]) for part in parts]
        for parts in examples
    )
    return [torch.from_numpy(np.array(part, np.float32)) for part in zip(*fitted, strict=True)]


def _crop_or_pad(part: Array | float, scale: float) -> Array:
    maps = np.asarray(part)
    if maps.ndim < 3:
        return maps
    patch_size = round(maps.shape[-1] * scale)
    padding = (0, max(patch_size - maps.shape[-1], 0))
    return np.pad(maps[:, :patch_size, :patch_size], [(0, 0), padding, padding], "symmetric")
