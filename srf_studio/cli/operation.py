"""The subcommand of a registered operation, generated from its parameters."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from srf_studio.cli import batches, flags
from srf_studio.cli.reporting import check_overwrite, print_message
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.formats import EXTENSIONS
from srf_studio.operations import get_operation
from srf_studio.pipeline.node import Node
from srf_studio.restore.methods import METHODS

_MASK_HELP = {
    "blend": "apply only where this image is painted or not black, with a soft edge",
    "hole": "fill where this image is painted or not black",
}
_METHOD_SPECIFIC_OPTIONS = ("rho", "st_update", "alpha", "cluster")


class OperationCommand:
    """A subclass can add flags that are not parameters."""

    def __init__(self, name: str) -> None:
        self._name, self._operation = name, get_operation(name)

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.set_defaults(mask=None)
        if mask_help := _MASK_HELP.get(self._operation.mask_role):
            parser.add_argument("--mask", type=Path, help=mask_help)
        parser.add_argument(
            "--preset", metavar="FILE", help="a preset's file or name; other options override it"
        )
        parser.add_argument(
            "--save-preset", type=Path, metavar="FILE", help="also save the settings"
        )
        basic_group, advanced_group = map(parser.add_argument_group, ("settings", "advanced"))
        batches.add_batch_arguments(parser)
        flags.add_parameter_flags(
            basic_group, advanced_group, self._operation.parameter_type, self._name
        )

    def run_command(self, arguments: Namespace) -> int:
        values = flags.get_explicit_parameters(arguments, self._operation.parameter_type)
        node = self.create_node(arguments, values)
        masked_node = batches.attach_mask(node, arguments.mask) if arguments.mask else node
        recipe = batches.create_recipe(arguments, [masked_node])
        tasks = batches.plan_tasks(arguments, self._name, _list_auxiliary_paths(arguments))
        if arguments.save_preset:
            _save_preset(node, arguments.save_preset, overwrite=arguments.overwrite)
        _print_ignored_options(node, values)
        return batches.run_recipe(arguments, tasks, recipe)

    def create_node(self, arguments: Namespace, values: dict[str, Any]) -> Node:
        """Return the step to run, given the `values` of the parameters' flags."""
        node = create_preset_node(self._name, arguments.preset, values)
        if self._operation.mask_role == "hole" and not (arguments.mask or node.has_mask):
            raise InvalidInputError("--mask is required.")
        return node


def _list_auxiliary_paths(arguments: Namespace) -> list[Path | None]:
    """Return the files that the command reads or writes, other than its images."""
    preset_paths = arguments.preset and Path(arguments.preset), arguments.save_preset
    return [arguments.mask, *preset_paths, *flags.list_parameter_paths(arguments)]


def _save_preset(node: Node, path: Path, *, overwrite: bool) -> None:
    from srf_studio.batch.presets import SUFFIX, Preset

    if path.suffix.lower() in EXTENSIONS:
        raise InvalidInputError(f"--save-preset needs a name such as my{SUFFIX}, not {path}.")
    check_overwrite(path, overwrite=overwrite)
    Preset(name=path.stem, steps=[node.reset_image_specific_parameters()]).save(path)


def create_preset_node(operation: str, preset_source: str | None, values: dict[str, Any]) -> Node:
    """Return the preset's only step, or else a default step, with `values` overriding it."""
    from srf_studio.batch.presets import Preset

    if preset_source is None:
        parameter_type = get_operation(operation).parameter_type
        for info in parameter_type.describe_fields():
            if info.is_required and info.name not in values:
                raise InvalidInputError(f"{flags.format_flag(info.name)} is required.")
        return Node(operation, parameter_type(**values))
    nodes = [node for node in Preset.load(preset_source).nodes if node.enabled]
    if (step_names := [node.operation for node in nodes]) != [operation]:
        raise InvalidInputError(
            f"The preset {preset_source} has the steps {', '.join(step_names)}, not only"
            f" {operation}; run it with `srf-studio apply`."
        )
    return nodes[0].with_changes(parameters=flags.override_parameters(nodes[0].parameters, values))


def _print_ignored_options(node: Node, values: dict[str, Any]) -> None:
    settings = getattr(node.parameters, "inpaint", node.parameters)
    for method in METHODS:
        if method.name == getattr(settings, "method", None):
            for name in _METHOD_SPECIFIC_OPTIONS:
                if name in values and name not in method.options:
                    flag = flags.format_flag(name)
                    print_message(f"{flag} has no effect on the method {method.name}.")
