"""`srf-studio adapt`: fine-tune the denoiser on noisy images."""

from argparse import ArgumentParser, Namespace

from srf_studio.batch.inputs import find_input_files
from srf_studio.cli.inputs import add_input_arguments
from srf_studio.cli.reporting import EXIT_SUCCESS, check_overwrite, print_message
from srf_studio.cli.train import add_model_arguments, run_with_progress_bar
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.atomic import check_writable


def add_arguments(parser: ArgumentParser) -> None:
    add_input_arguments(parser)
    add_model_arguments(parser)
    parser.add_argument(
        "--max-seconds",
        "--seconds",
        type=float,
        default=60,
        metavar="S",
        help="the time limit (default 60)",
    )
    parser.add_argument("--max-steps", type=int, metavar="N", help="a limit on the training steps")


def run_command(arguments: Namespace) -> int:
    from srf_studio.fields.model_file import SUFFIX
    from srf_studio.files.reading import read
    from srf_studio.learn.adaptation.api import AdaptationSettings, run_adaptation

    settings = AdaptationSettings(
        **{name: getattr(arguments, name) for name in AdaptationSettings.model_fields}
    )
    output = arguments.output
    files, omissions = find_input_files(
        arguments.inputs, lambda path: path.suffix == SUFFIX, recursive=arguments.recursive
    )
    for report in omissions:
        print_message(report.message)
    if not files:
        raise OSError(f"There are no images in {', '.join(map(str, arguments.inputs))}.")
    if any(output.resolve() == file.path.resolve() for file in files):
        raise InvalidInputError(f"The output {output} is one of the input images.")
    check_overwrite(output, overwrite=arguments.overwrite)
    check_writable(output)
    result = run_with_progress_bar(run_adaptation((read(file.path) for file in files), settings))
    result.model.save(output)
    print_message(result.message)
    print_message(f"Wrote {output}{'' if result.model.is_adapted else ', the bundled model'}.")
    return EXIT_SUCCESS
