"""`srf-studio train`: train a model on a directory of clean images."""

from argparse import ArgumentParser, Namespace
from collections.abc import Generator
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from srf_studio.cli.reporting import EXIT_SUCCESS, check_overwrite, print_message
from srf_studio.core.threads import exhaust_generator
from srf_studio.learn.training import KINDS, TrainingOptions, TrainingUpdate, train_model

ResultT = TypeVar("ResultT")


def add_arguments(parser: ArgumentParser) -> None:
    names = [kind.name for kind in KINDS]
    parser.add_argument("kind", choices=names, metavar="KIND", help=", ".join(names))
    parser.add_argument("directory", type=Path, metavar="DIRECTORY", help="clean images")
    add_model_arguments(parser)
    parser.add_argument("--steps", type=int, help="iterations of learning")
    parser.add_argument(
        "--learning",
        choices=["em", "cd"],
        help="srf: only fit the marginals by EM, or continue with contrastive divergence (default)",
    )
    parser.add_argument(
        "--start-from", "--resume", type=Path, metavar="MODEL", help="continue from this model"
    )
    parser.add_argument("--minutes", type=float, help="networks: train for this long")
    parser.add_argument(
        "--rate",
        type=float,
        help="networks: a fraction of the full learning rate (default 1, or 0.4 with --start-from)",
    )
    parser.add_argument(
        "--pairs",
        type=Path,
        metavar="DIRECTORY",
        help="adaptive: noisy images with clean references",
    )
    parser.add_argument(
        "--quality", choices=["fast", "best"], help="adaptive: the small or the large network"
    )
    parser.add_argument(
        "--domain",
        choices=["all", "photo", "gray", "measurement"],
        help="adaptive: the kinds of scene and noise to simulate (default all); "
        "a new small network for gray or measurement denoises only gray images",
    )
    parser.add_argument(
        "--teacher", type=Path, metavar="MODEL", help="adaptive: distill from this larger model"
    )


def add_model_arguments(parser: ArgumentParser) -> None:
    """Add the arguments of every subcommand that writes a model."""
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="MODEL", help="the file to write"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing MODEL")
    parser.add_argument("--seed", type=int, default=0, help="of all random choices (default 0)")


def run_with_progress_bar(updates: Generator[TrainingUpdate, None, ResultT]) -> ResultT:
    from tqdm import tqdm

    stage = ""
    with closing(updates), tqdm(disable=None) as progress_bar:

        def display_update(update: TrainingUpdate) -> None:
            nonlocal stage
            if update.stage != stage:
                stage = update.stage
                progress_bar.set_description_str(update.stage, refresh=False)
                progress_bar.reset()
            progress_bar.total = update.total_count
            if update.loss is not None:
                progress_bar.set_postfix(loss=f"{update.loss:.4g}", refresh=False)
            progress_bar.update(update.completed_count - progress_bar.n)

        return exhaust_generator(updates, display_update)


def run_command(arguments: Namespace) -> int:
    output: Path = arguments.output
    options = TrainingOptions(
        **{field.name: getattr(arguments, field.name) for field in fields(TrainingOptions)}
    )
    check_overwrite(output, overwrite=arguments.overwrite)
    run_with_progress_bar(train_model(arguments.kind, arguments.directory, output, options))
    print_message(f"Wrote {output}.")
    return EXIT_SUCCESS
