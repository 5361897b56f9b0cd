"""Plan an edited pipeline, so that masks and rects keep covering the same image content."""

from collections.abc import Sequence

from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.operations import FIXED_PIXELS
from srf_studio.operations.spec import ImageSpec
from srf_studio.pipeline.node import Node
from srf_studio.pipeline.steps import Step, plan_step


def replan_steps(
    source_spec: ImageSpec,
    nodes: Sequence[Node],
    previous_steps: Sequence[Step],
    *,
    is_edit: bool = False,
) -> tuple[Step, ...]:
    """Return the steps of `nodes`, reusing the unchanged prefix of `previous_steps`.

    With `is_edit`, new masks are anchored to their node's input, and the rect parameters of a node
    follow a change of its input's geometry.
    """
    previous_nodes = [step.node for step in previous_steps]
    steps = list(previous_steps[: count_shared_nodes(nodes, previous_nodes)])
    previous_by_id = {step.node.id: step for step in previous_steps[len(steps) :]}
    for node in nodes[len(steps) :]:
        spec = steps[-1].output_spec if steps else source_spec
        if is_edit:
            node = _adapt_node(node, spec, previous_by_id.get(node.id))
        steps.append(plan_step(len(steps), node, spec))
    return tuple(steps)


def count_shared_nodes(nodes: Sequence[Node], other_nodes: Sequence[Node]) -> int:
    """Return the length of the prefix in which both pipelines hold the same objects."""
    pairs = enumerate(zip(nodes, other_nodes, strict=False))
    shorter_length = min(len(nodes), len(other_nodes))
    return next((index for index, (node, other) in pairs if node is not other), shorter_length)


def _adapt_node(node: Node, spec: ImageSpec, previous: Step | None) -> Node:
    if any(mask.transform is None for mask in node.list_masks()):
        node = node.map_masks(Step(0, node, spec, spec).anchor_mask)
    if previous is None or previous.input_spec.has_same_geometry(spec):
        return node
    if node.operation == FIXED_PIXELS:
        raise InvalidInputError(
            f"{node.title} holds fixed pixels, so the steps before it cannot change the geometry."
        )
    moved_rects = {
        name: previous.input_spec.map_rect(value, spec)
        for name, value in node.parameters
        if isinstance(value, Rect) and value == getattr(previous.node.parameters, name, None)
    }
    if not moved_rects:
        return node
    return node.with_changes(parameters=node.parameters.with_changes(**moved_rects))
