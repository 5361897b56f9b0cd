"""Validate a pipeline and derive each node's output spec, without computing pixels."""

from collections.abc import Sequence
from typing import NamedTuple

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.masks import MaskLayer
from srf_studio.core.picture import Picture
from srf_studio.files.masks import check_size_matches
from srf_studio.operations import get_operation
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.node import Node


class Step(NamedTuple):
    """A node at its position in a pipeline."""

    node_index: int
    node: Node
    input_spec: ImageSpec
    output_spec: ImageSpec

    def anchor_mask(self, mask: MaskLayer) -> MaskLayer:
        """Give `mask` the geometry of the input, or else that of the source if it has its size."""
        spec = self.input_spec
        if mask.transform is None and mask.size != spec.size:
            if mask.size == spec.source_size:
                return mask.with_changes(transform=(1, 0, 0, 0, 1, 0))
            check_size_matches("mask", mask.size, spec.size)
        return spec.anchor_mask(mask)

    def resolve_mask(self, mask: MaskLayer) -> MaskLayer:
        """Return `mask` in the geometry of the input."""
        return self.input_spec.map_mask(self.anchor_mask(mask), self.input_spec)


def plan_steps(source: Picture, nodes: Sequence[Node]) -> list[Step]:
    """Return a step for each node. A disabled node's output spec is its input spec."""
    steps: list[Step] = []
    for node in nodes:
        spec = steps[-1].output_spec if steps else ImageSpec.from_source(source)
        steps.append(plan_step(len(steps), node, spec))
    return steps


def plan_step(node_index: int, node: Node, spec: ImageSpec) -> Step:
    """Return the step of `node` on an input of `spec`; raise `InvalidInputError` if impossible."""
    if not node.enabled:
        return Step(node_index, node, spec, spec)
    operation = get_operation(node.operation)
    if operation.mask_role == "hole" and not node.has_mask:
        raise InvalidInputError(f"{node.operation} needs a mask.")
    stack_shape = spec.template.stack_shape
    for frame in (*(node.frames or ()), *dict(node.frame_masks)):
        if len(frame) != len(stack_shape) or not all(
            index in range(length) for index, length in zip(frame, stack_shape, strict=True)
        ):
            raise InvalidInputError(f"A stack of shape {stack_shape} has no frame {frame}.")
    output_spec = (
        operation.describe_output(spec, node.parameters) if operation.describe_output else spec
    )
    history, entry = output_spec.metadata.history, node.history_entry
    # A series of heals with equal settings is recorded once.
    if entry and not (node.has_mask and history[-1:] == (entry,)):
        output_spec = output_spec.with_metadata(history=(*history, entry))
    step = Step(node_index, node, spec, output_spec)
    for mask in node.list_masks():
        step.anchor_mask(mask)
    return step
