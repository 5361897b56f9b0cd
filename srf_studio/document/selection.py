"""The working mask that the selection tools edit, before a node takes it over."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from srf_studio.core.arrays import Mask
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Frame
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.deltas import DeltaBuilder, DeltaStore, RegionUpdate, XorDelta


@dataclass(frozen=True, eq=False)
class SelectionChange:
    """A reversible change of a `Selection`."""

    deltas: tuple[XorDelta, ...] = ()
    forked_frames: tuple[Frame, ...] = ()
    """The frames that get a separate copy of the shared mask, before the deltas apply."""
    sizes: tuple[tuple[int, int], tuple[int, int]] | None = None
    """The old and the new size, if the change replaces empty masks with empty masks."""


class Selection:
    """One mask shared by all frames, and separate masks for single frames."""

    def __init__(self, size: tuple[int, int], store: DeltaStore) -> None:
        self.masks: dict[Frame | None, Mask] = {None: np.zeros(size, bool)}
        self._store = store

    def get_mask(self, frame: Frame | None = None) -> Mask:
        masks = self.masks
        view = masks.get(frame, masks[None]).view()
        view.flags.writeable = False
        return view

    def prepare_change(self, updates: Sequence[RegionUpdate]) -> SelectionChange:
        """Return the change that sets `updates`, without applying it."""
        frames = (update.frame for update in updates)
        forked_frames = tuple(
            dict.fromkeys(frame for frame in frames if frame and frame not in self.masks)
        )
        builder = DeltaBuilder(self._store)
        for frame, region, bits in updates:
            new_values = np.broadcast_to(np.asarray(bits, bool), region.shape)
            for key in [frame] if frame else [*self.masks, *forked_frames]:
                builder.add_update(key, self.get_mask(key), region, new_values)
        return SelectionChange(tuple(builder.deltas), forked_frames)

    def prepare_transform(self, old_spec: ImageSpec, new_spec: ImageSpec) -> list[SelectionChange]:
        """Return the changes that move the masks to a new geometry, without applying them."""
        layers = {frame: MaskLayer.from_array(mask) for frame, mask in self.masks.items()}
        moved_layers = {
            frame: old_spec.map_mask(layer, new_spec)
            for frame, layer in layers.items()
            if layer.region.size
        }
        return [
            SelectionChange(tuple(self._encode_layers(layers))),
            SelectionChange(sizes=(old_spec.size, new_spec.size)),
            SelectionChange(tuple(self._encode_layers(moved_layers))),
        ]

    def apply_changes(self, changes: Iterable[SelectionChange]) -> None:
        for change in changes:
            if change.sizes:
                self._reset_masks(change.sizes[1])
            self.masks |= {frame: self.masks[None].copy() for frame in change.forked_frames}
            self._apply_deltas(change)

    def revert_changes(self, changes: Sequence[SelectionChange]) -> None:
        for change in reversed(changes):
            self._apply_deltas(change)
            for frame in change.forked_frames:
                del self.masks[frame]
            if change.sizes:
                self._reset_masks(change.sizes[0])

    def _apply_deltas(self, change: SelectionChange) -> None:
        for delta in change.deltas:
            delta.apply_to(self.masks[delta.frame])

    def _reset_masks(self, size: tuple[int, int]) -> None:
        self.masks = {frame: np.zeros(size, bool) for frame in self.masks}

    def _encode_layers(self, layers: dict[Frame | None, MaskLayer]) -> Iterator[XorDelta]:
        """Yield the deltas between `layers` and empty masks."""
        for frame, layer in layers.items():
            if layer.region.size:
                bits = layer.to_array(layer.region) > 0
                zeros = np.zeros_like(bits)
                yield from self._store.compute_deltas(frame, layer.region, zeros, bits)
