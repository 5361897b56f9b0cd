"""The flags of `denoise`, `inpaint` and `remove_defects` that are not their parameters."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from srf_studio.cli import batches, flags
from srf_studio.cli.operation import OperationCommand, create_preset_node
from srf_studio.core.errors import InvalidInputError
from srf_studio.operations import get_operation
from srf_studio.pipeline.node import Node


class DenoiseCommand(OperationCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--noise-profile", type=Path, metavar="FILE", help="a saved noise profile"
        )
        parser.add_argument(
            "--measure-noise",
            type=Path,
            metavar="IMAGE",
            help="use this image's noise profile for all inputs; --save-preset stores it",
        )

    def create_node(self, arguments: Namespace, values: dict[str, Any]) -> Node:
        from srf_studio import NoiseProfile, estimate_noise, read

        if (
            sum(map(bool, ("sigma" in values, arguments.noise_profile, arguments.measure_noise)))
            > 1
        ):
            raise InvalidInputError(
                "Give only one of --sigma, --noise-profile and --measure-noise."
            )
        if arguments.noise_profile:
            values = values | {"noise": NoiseProfile.load(arguments.noise_profile), "sigma": None}
        if arguments.measure_noise:
            values = values | {
                "noise": estimate_noise(read(arguments.measure_noise)),
                "sigma": None,
            }
        return super().create_node(arguments, values)


class RemoveDefectsCommand(OperationCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        batches.add_save_mask_argument(parser)


class InpaintCommand(RemoveDefectsCommand):
    """With --detect it runs `remove_defects`, with the flags as its inpainting settings."""

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--detect",
            action="store_true",
            help="find dust and scratches, and fill them; --model may then be a defects model",
        )
        group = parser.add_argument_group("with --detect")
        detector_type = get_operation("remove_defects").parameter_type
        flags.add_parameter_flags(group, group, detector_type, "detect", ("model", "inpaint"))

    def create_node(self, arguments: Namespace, values: dict[str, Any]) -> Node:
        from srf_studio.fields.model_file import load_model

        if arguments.detect == bool(arguments.mask):
            raise InvalidInputError("Exactly one of the arguments --mask --detect is required.")
        detector_type = get_operation("remove_defects").parameter_type
        detector_values = flags.get_explicit_parameters(arguments, detector_type)
        model = detector_values.pop("model", None)
        if arguments.mask:
            if detector_values:
                names = ", ".join(map(flags.format_flag, detector_values))
                raise InvalidInputError(f"{names} must go with --detect, not with --mask.")
            return super().create_node(arguments, values)
        if model and load_model(model).kind == "defects":
            detector_values["model"] = values.pop("model")
        detector_values["inpaint"] = values
        return create_preset_node("remove_defects", arguments.preset, detector_values)


COMMAND_TYPES: dict[str, type[OperationCommand]] = {
    "denoise": DenoiseCommand,
    "inpaint": InpaintCommand,
    "remove_defects": RemoveDefectsCommand,
}
