"""Node outputs, each stored as the XOR with its input, and the images rebuilt from them.

A project stores the current results, without rounding remainders, because recomputation can differ
by one level between machines.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srf_studio.core.arrays import Array, Rect
from srf_studio.core.picture import Frame, Picture
from srf_studio.core.scratch import allocate_like, copy_array
from srf_studio.operations import get_operation
from srf_studio.operations.buffer import ImageBuffer, allocate_remainder
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.deltas import DeltaBuilder, DeltaStore, XorDelta
from srf_studio.pipeline.execution import OutputTile, RenderOptions, run_step
from srf_studio.pipeline.keys import ResultKeys
from srf_studio.pipeline.node import Node, generate_id
from srf_studio.pipeline.steps import Step
from srf_studio.restore.progress import ProgressGenerator

UNUSED_RESULT_BUDGET = 2**30
"""The bytes of results, in memory or on disk, that are kept for pipelines other than the last."""
_MAX_CACHED_BUFFERS = 2


@dataclass(frozen=True, eq=False)
class NodeResult:
    """The output of a pipeline's first nodes. It never changes, so any thread may read it."""

    key: str
    spec: ImageSpec
    parent: "NodeResult | None" = field(default=None, repr=False)
    """None for the source."""
    is_snapshot: bool = False
    """Whether the deltas apply to zeros instead of to `parent`."""
    pixel_deltas: tuple[XorDelta, ...] = ()
    remainder_deltas: tuple[XorDelta, ...] = ()
    is_unbiased: bool = False
    node_id: str = ""
    """The ID of the last node."""
    id: str = field(default_factory=generate_id)
    """Identifies the deltas; a recomputed result has the same key but another ID."""

    @cached_property
    def byte_count(self) -> int:
        return sum(delta.length for delta in (*self.pixel_deltas, *self.remainder_deltas))

    def list_chain(self) -> "list[NodeResult]":
        """Return this result and its ancestors, back to the nearest snapshot or the source."""
        chain = [self]
        while not chain[-1].is_snapshot and chain[-1].parent is not None:
            chain.append(chain[-1].parent)
        return chain

    def list_differences(self, other: "NodeResult") -> "list[NodeResult] | None":
        """Return the results whose deltas turn this one into `other`; None if there are none."""
        chain, other_chain = self.list_chain(), other.list_chain()
        if chain[-1] is not other_chain[-1]:
            return None
        return list(set(chain).symmetric_difference(other_chain))


class _Checkout(NamedTuple):
    result: NodeResult
    buffer: ImageBuffer


class ResultCache:
    """The results of pipelines on one source. Any thread may call its methods.

    One result, the head, is kept as an image that `move_head` updates in place, so that a small
    edit of a large image costs only its own region.
    """

    def __init__(
        self, source: Picture, store: DeltaStore, unused_budget: int = UNUSED_RESULT_BUDGET
    ) -> None:
        self._source_buffer = ImageBuffer.from_source(source)
        self.root = NodeResult("", self._source_buffer.spec)
        self.keys = ResultKeys()
        self._store, self._unused_budget = store, unused_budget
        self._results: dict[str, NodeResult] = {}
        self._buffers: dict[NodeResult, ImageBuffer] = {}
        self._head = self._rebuild_result(self.root)
        self._pinned_pixels: list[Array] = []
        self._lock = threading.RLock()

    @property
    def head(self) -> NodeResult:
        return self._head.result

    @property
    def head_picture(self) -> Picture:
        return self._head.buffer.picture

    def find_results(self, nodes: Sequence[Node]) -> list[NodeResult]:
        """Return the root, then the result of each enabled node up to the first uncached one."""
        results = [self.root]
        for node in nodes:
            if node.enabled:
                key = self.keys.compute_key(results[-1].key, node)
                if (result := self._results.get(key)) is None:
                    break
                results.append(result)
        return results

    def add_result(self, result: NodeResult) -> NodeResult:
        """Store `result`, unless another thread has stored one with its key; return that one."""
        return self._results.setdefault(result.key, result)

    def compute_result(
        self, steps: Sequence[Step], options: RenderOptions
    ) -> ProgressGenerator[NodeResult]:
        """Run those of `steps` that are enabled and not cached, and return the last result."""
        steps = [step for step in steps if step.node.enabled]
        if not self.keys.reads_files:
            cached_count = len(self.find_results([step.node for step in steps])) - 1
            self.keys.reads_files |= cached_count < len(steps)
        results, scratch = [self.root], None
        for step in steps:
            parent = results[-1]
            key = self.keys.compute_key(parent.key, step.node)
            if (result := self._results.get(key)) is None:
                with self._pin_buffer(parent) as buffer:
                    if buffer is None:
                        scratch = self._rebuild_result(parent, scratch)
                        buffer = scratch.buffer
                    result = yield from self._record_step(key, parent, step, buffer, options)
                result = self.add_result(result)
            results.append(result)
        self._evict_results(results[1:])
        return results[-1]

    def get_buffer(self, result: NodeResult) -> ImageBuffer:
        """Return the image of `result`, which is never modified. The last few are kept."""
        if result is self.root:
            return self._source_buffer
        buffer = self._buffers.pop(result, None) or self._rebuild_result(result).buffer
        self._buffers[result] = buffer
        for old_result in list(self._buffers)[:-_MAX_CACHED_BUFFERS]:
            self._buffers.pop(old_result, None)
        return buffer

    @contextmanager
    def pin_picture(self, result: NodeResult) -> Iterator[Picture]:
        """Yield the image of `result`, unchanged until the block ends; the head is not copied."""
        with self._pin_buffer(result) as buffer:
            yield (buffer or self._rebuild_result(result).buffer).picture

    def estimate_move_bytes(self, result: NodeResult) -> int:
        """Return the number of bytes that `move_head` would write."""
        differences = self.head.list_differences(result)
        if differences is None or (differences and self._is_head_pinned()):
            differences = result.list_chain()
            return result.spec.template.pixels.nbytes + sum(item.byte_count for item in differences)
        return sum(item.byte_count for item in differences)

    def move_head(self, result: NodeResult) -> list[tuple[Frame | None, Rect]]:
        """Make `result` the head, and return the changed regions; frame None means all frames."""
        with self._lock:
            differences = self.head.list_differences(result)
            if result is not self.head:
                is_reusable = not self._is_head_pinned()
                self._head = self._rebuild_result(result, self._head if is_reusable else None)
        if differences is None:
            return [(None, result.spec.bounds)]
        deltas = (delta for item in differences for delta in item.pixel_deltas)
        return list(dict.fromkeys((delta.frame, delta.region) for delta in deltas))

    def _is_head_pinned(self) -> bool:
        return any(pixels is self.head_picture.pixels for pixels in self._pinned_pixels)

    @contextmanager
    def _pin_buffer(self, result: NodeResult) -> Iterator[ImageBuffer | None]:
        """Yield an existing image of `result`, or None if it would have to be rebuilt."""
        with self._lock:
            buffer = self._source_buffer if result is self.root else self._buffers.get(result)
            if buffer is None and result is self.head:
                buffer = self._head.buffer
            pins = [] if buffer is None else [buffer.picture.pixels]
            self._pinned_pixels = self._pinned_pixels + pins
        try:
            yield buffer
        finally:
            with self._lock:
                for pin in pins:
                    pinned = self._pinned_pixels
                    index = [pixels is pin for pixels in pinned].index(True)
                    self._pinned_pixels = pinned[:index] + pinned[index + 1 :]

    def _rebuild_result(self, result: NodeResult, reusable: _Checkout | None = None) -> _Checkout:
        """Return a writable image of `result`, overwriting that of `reusable` if possible."""
        spec, differences = result.spec, reusable and reusable.result.list_differences(result)
        if reusable is not None and differences is not None:
            pixels, remainder = reusable.buffer.picture.pixels, reusable.buffer.remainder
        else:
            differences, remainder = result.list_chain(), None
            source_pixels = self._source_buffer.picture.pixels
            if differences[-1] is self.root:
                pixels = copy_array(source_pixels)
            else:
                pixels = allocate_like(source_pixels, spec.shape, spec.dtype)
        picture = spec.template.with_pixels(pixels)
        for item in differences:
            for delta in item.pixel_deltas:
                delta.apply_to(picture.get_frame(delta.frame or ()))
            for delta in item.remainder_deltas:
                remainder = allocate_remainder(picture) if remainder is None else remainder
                delta.apply_to(remainder[delta.frame or ()])
        return _Checkout(result, ImageBuffer(spec, picture, remainder, result.is_unbiased))

    def _record_step(
        self, key: str, parent: NodeResult, step: Step, buffer: ImageBuffer, options: RenderOptions
    ) -> ProgressGenerator[NodeResult]:
        spec, is_snapshot = step.output_spec, is_snapshot_node(step.node)
        base = ImageBuffer(spec, spec.template) if is_snapshot else buffer
        pixel_builder, remainder_builder = DeltaBuilder(self._store), DeltaBuilder(self._store)
        zeros = np.broadcast_to(np.int8(0), (*spec.size, len(spec.template.samples)))
        pending_tiles: list[OutputTile] = []

        def flush_tile() -> None:
            frame, region, pixels, remainder = pending_tiles.pop()
            pixel_builder.add_update(frame, base.picture.get_frame(frame), region, pixels)
            if remainder is not None or base.remainder is not None:
                old = zeros if base.remainder is None else base.remainder[frame]
                new = zeros[region.slices] if remainder is None else remainder
                remainder_builder.add_update(frame, old, region, new)

        def write_tile(tile: OutputTile) -> None:
            # Of a region's successive iterations, only the last is stored.
            if pending_tiles and pending_tiles[0][:2] != tile[:2]:
                flush_tile()
            pending_tiles[:] = [tile]

        is_unbiased = yield from run_step(
            self._source_buffer.picture, step, buffer, options, write_tile, keep_remainder=True
        )
        if pending_tiles:
            flush_tile()
        deltas = tuple(pixel_builder.deltas), tuple(remainder_builder.deltas)
        return NodeResult(key, spec, parent, is_snapshot, *deltas, is_unbiased, step.node.id)

    def _evict_results(self, used_results: list[NodeResult]) -> None:
        """Drop the least recently used results beyond the budget, children before parents."""
        with self._lock:
            protected, ancestor = set(used_results), self.head
            while ancestor.parent is not None:
                protected.add(ancestor)
                ancestor = ancestor.parent
            results = dict(self._results)
            for result in reversed(used_results):
                results.pop(result.key, None)
                results[result.key] = result
            unused = [result for result in results.values() if result not in protected]
            excess_bytes = sum(result.byte_count for result in unused) - self._unused_budget
            for result in unused:
                if excess_bytes > 0:
                    excess_bytes -= results.pop(result.key).byte_count
            self._results = results


def is_snapshot_node(node: Node) -> bool:
    """Return whether the output of `node` is stored whole, because its layout may differ."""
    return get_operation(node.operation).mask_role == "none"
