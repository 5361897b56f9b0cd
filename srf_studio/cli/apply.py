"""`srf-studio apply`: run the steps of a preset."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from srf_studio.cli import batches
from srf_studio.core.errors import InvalidInputError
from srf_studio.operations import get_operation


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--preset", required=True, metavar="FILE", help="a preset's file or name")
    parser.add_argument("--mask", type=Path, help="the mask of inpaint steps that have none")
    batches.add_save_mask_argument(parser)
    batches.add_batch_arguments(parser)


def run_command(arguments: Namespace) -> int:
    from srf_studio.batch.presets import Preset

    nodes = list(Preset.load(arguments.preset).nodes)
    unmasked_indices = [
        index
        for index, node in enumerate(nodes)
        if node.enabled and get_operation(node.operation).mask_role == "hole" and not node.has_mask
    ]
    if unmasked_indices and not arguments.mask:
        raise InvalidInputError(
            "--mask is required: the preset has an inpaint step without a mask."
        )
    if arguments.mask and not unmasked_indices:
        raise InvalidInputError("--mask has no effect: the preset has no step that needs a mask.")
    for index in unmasked_indices:
        nodes[index] = batches.attach_mask(nodes[index], arguments.mask)
    recipe = batches.create_recipe(arguments, nodes)
    tasks = batches.plan_tasks(arguments, "apply", [arguments.mask, Path(arguments.preset)])
    return batches.run_recipe(arguments, tasks, recipe)
