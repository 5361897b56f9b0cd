"""Undo data as the XOR of old and new values: applying a delta twice restores the original."""

import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame
from srf_studio.files.errors import translate_io_errors

MEMORY_BUDGET = 256 * 2**20
"""The bytes of history that a document keeps in memory; the rest goes to temporary files."""
_BAND_BYTES = 2**20
_CELL_SIZE = 512
_SPILL_FILE_BYTES = 64 * 2**20


class RegionUpdate(NamedTuple):
    """New values for an area: (H, W, S) pixels, or a mask's (H, W) bits or one bit for all."""

    frame: Frame | None
    """None, for a mask, is every frame."""
    region: Rect
    values: Array | bool


class _SpillFile:
    """An anonymous temporary file, freed with its last delta or when the process exits."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self.size = 0
        weakref.finalize(self, self._file.raw.close)

    def append_bytes(self, data: bytes) -> int:
        with self._lock:
            offset = self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()
            self.size += len(data)
        return offset

    def read_bytes(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)


@dataclass(frozen=True, eq=False)
class XorDelta:
    frame: Frame | None
    region: Rect
    length: int
    _storage: bytes | tuple[_SpillFile, int]

    def read_bytes(self) -> bytes:
        if isinstance(self._storage, bytes):
            return self._storage
        file, offset = self._storage
        return file.read_bytes(offset, self.length)

    def decode_difference(self, template: Array) -> Array:
        """The XOR, shaped as `view_as_unsigned(template[region.slices])`."""
        data = np.frombuffer(self.read_bytes(), np.uint8)
        if template.dtype == bool:
            return np.unpackbits(data, count=self.region.size).reshape(self.region.shape)
        return data.view(view_as_unsigned(template).dtype).reshape(*self.region.shape, -1)

    def apply_to(self, target: Array) -> None:
        view_as_unsigned(target)[self.region.slices] ^= self.decode_difference(target)


class DeltaStore:
    """Creates deltas, and spills them to disk when live ones exceed the memory budget."""

    def __init__(self, budget: int = MEMORY_BUDGET) -> None:
        self._budget = budget
        self._spill: _SpillFile | None = None
        self._lock = threading.RLock()
        self.bytes_in_memory = 0

    def compute_deltas(
        self, frame: Frame | None, region: Rect, old: Array, new: Array
    ) -> Iterator[XorDelta]:
        """Yield deltas for `region` in row bands, each cropped to the changed pixels."""
        for band in Rect.from_shape(old.shape).iter_tiles(
            max(1, _BAND_BYTES // old[0].nbytes), old.shape[1]
        ):
            difference = view_as_unsigned(old[band.slices]) ^ view_as_unsigned(new[band.slices])
            rows = np.flatnonzero(difference.reshape(len(difference), -1).any(axis=1))
            if rows.size == 0:
                continue
            columns = np.flatnonzero(difference.any(axis=0).reshape(old.shape[1], -1).any(axis=1))
            box = Rect(int(rows[0]), int(columns[0]), int(rows[-1]) + 1, int(columns[-1]) + 1)
            changed = difference[box.slices]
            data = (np.packbits(changed) if old.dtype == bool else changed).tobytes()
            yield self.store_delta(
                frame, box.translate_by(region.top + band.top, region.left), data
            )

    def store_delta(self, frame: Frame | None, region: Rect, data: bytes) -> XorDelta:
        # Large deltas leave half of the budget to the many small ones of a brush.
        capacity = self._budget // 2 if len(data) > _BAND_BYTES // 4 else self._budget
        with self._lock:
            if self.bytes_in_memory + len(data) <= capacity:
                delta = XorDelta(frame, region, len(data), data)
                self._adjust_memory_usage(len(data))
                weakref.finalize(delta, self._adjust_memory_usage, -len(data))
                return delta
            with translate_io_errors("keep the undo history in", tempfile.gettempdir()):
                spill, self._spill = self._spill, None  # A file that fails is not used again.
                if spill is None or spill.size > _SPILL_FILE_BYTES:
                    spill = _SpillFile()
                delta = XorDelta(frame, region, len(data), (spill, spill.append_bytes(data)))
                self._spill = spill
                return delta

    def _adjust_memory_usage(self, length: int) -> None:
        with self._lock:
            self.bytes_in_memory += length


class DeltaBuilder:
    """Accumulates the deltas of one history entry, whose region updates may overlap."""

    def __init__(self, store: DeltaStore) -> None:
        self.deltas: list[XorDelta] = []
        self._store = store
        self._deltas_by_cell: defaultdict[tuple[Frame | None, Rect], list[XorDelta]] = defaultdict(
            list
        )

    def add_update(self, frame: Frame | None, target: Array, region: Rect, new: Array) -> bool:
        """Record `new` for `region` without modifying `target`; return whether they differ."""
        old = target[region.slices]
        if min(region) < 0 or (new.shape, new.dtype) != (old.shape, old.dtype):
            raise ValueError(
                f"values for {region} must have shape {old.shape} and dtype {old.dtype}, "
                f"within the image bounds; got {new.shape} and {new.dtype}."
            )
        if old.size == 0:
            return False
        nearby_deltas = {
            delta for cell in _get_cells(region) for delta in self._deltas_by_cell[frame, cell]
        }
        if overlapping := [
            delta for delta in nearby_deltas if delta.region.intersect_with(region).size
        ]:
            old = old.copy()
        for delta in overlapping:
            overlap = delta.region.intersect_with(region)
            difference = delta.decode_difference(target)[overlap.relative_to(delta.region).slices]
            view_as_unsigned(old)[overlap.relative_to(region).slices] ^= difference
        new_deltas = list(self._store.compute_deltas(frame, region, old, new))
        for delta in new_deltas:
            for cell in _get_cells(delta.region):
                self._deltas_by_cell[frame, cell].append(delta)
        self.deltas += new_deltas
        return bool(new_deltas)


def _get_cells(region: Rect) -> Iterator[Rect]:
    return region.align_to_grid(_CELL_SIZE).iter_tiles(_CELL_SIZE, _CELL_SIZE)


def view_as_unsigned(values: Array) -> Array:
    """A view as unsigned integers, in which even NaN equals itself."""
    return values.view(f"u{values.itemsize}")
