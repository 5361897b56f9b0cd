"""`srf-studio evaluate`: score methods on a directory of clean images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from srf_studio.cli.reporting import EXIT_FAILURE, EXIT_SUCCESS, check_overwrite, print_message
from srf_studio.core.errors import InvalidInputError
from srf_studio.restore.methods import METHODS, Operation, find_method, list_methods

if TYPE_CHECKING:
    from srf_studio.learn.evaluation import Candidate, Score

_JSON_VERSION = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIRECTORY", help="clean images")
    method_group = parser.add_mutually_exclusive_group()
    names = [method.name for method in METHODS]
    method_group.add_argument(
        "--method",
        action="append",
        choices=names,
        metavar="M",
        help=f"repeat it to compare with the first: {', '.join(names)}",
    )
    method_group.add_argument(
        "--table-1", action="store_true", help="the rows of Roth and Black's Table 1"
    )
    degradation_group = parser.add_mutually_exclusive_group()
    degradation_group.add_argument(
        "--sigma",
        type=float,
        default=20.0,
        metavar="S",
        help="denoise white noise of this level, in the images' units (default 20)",
    )
    degradation_group.add_argument(
        "--mask", type=Path, action="append", help="inpaint this mask, or each in this directory"
    )
    parser.add_argument("--quality", choices=["fast", "best"])
    parser.add_argument(
        "--st-update", action="store_true", default=None, help="steer by the current estimate"
    )
    parser.add_argument("--model", type=Path, metavar="FILE", help="instead of the bundled model")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth image")
    parser.add_argument("--seed", type=int, default=0, help="of the noise (default 0)")
    parser.add_argument("--json", action="store_true", help="print means and all scores as JSON")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write all scores to this file")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing CSV file")


def run_command(arguments: Namespace) -> int:
    from tqdm import tqdm

    from srf_studio.analysis.tables import write_table
    from srf_studio.files.atomic import check_writable
    from srf_studio.learn import evaluation
    from srf_studio.learn.images import list_image_paths

    if arguments.every < 1 or arguments.seed < 0:
        raise InvalidInputError("--every must be 1 or more, and --seed 0 or more.")
    candidates = _build_candidates(arguments)
    if arguments.csv:
        check_writable(arguments.csv)
        check_overwrite(arguments.csv, overwrite=arguments.overwrite)
    paths = list_image_paths(arguments.directory)[:: arguments.every]
    masks = evaluation.read_masks(arguments.mask or [])
    scores, exit_status = [], EXIT_SUCCESS
    for path in tqdm(paths, "Evaluating", disable=None):
        try:
            if masks:
                cases = list(evaluation.generate_masked_cases([path], masks))
            else:
                cases = list(
                    evaluation.generate_noisy_cases([path], arguments.sigma, arguments.seed)
                )
        except OSError as error:
            print_message(f"{error} It is excluded from the means.")
            exit_status = EXIT_FAILURE
            continue
        for case in cases:
            scores += [evaluation.score_case(*candidate, case) for candidate in candidates.items()]
    if not scores:
        return exit_status
    if arguments.json:
        print(_format_json(scores, None if masks else arguments.sigma))
    else:
        print(evaluation.format_summary_table(evaluation.summarize_scores(scores)))
    if arguments.csv:
        write_table(arguments.csv, evaluation.Score._fields, scores)
    return exit_status


def _build_candidates(arguments: Namespace) -> dict[str, "Candidate"]:
    from srf_studio.learn.evaluation import Candidate, build_table_1_candidates

    operation: Operation = "inpaint" if arguments.mask else "denoise"
    option_values = {name: getattr(arguments, name) for name in ("quality", "st_update", "model")}
    options = {name: value for name, value in option_values.items() if value is not None}
    if arguments.table_1:
        if options:
            raise InvalidInputError("--table-1 sets each row's quality, update and model itself.")
        return build_table_1_candidates(inpainting=operation == "inpaint")
    names = arguments.method or [list_methods(operation)[0].name]
    return {name: Candidate(find_method(name, operation).name, options) for name in names}


def _format_json(scores: list["Score"], sigma: float | None) -> str:
    from pydantic_core import to_json

    from srf_studio.learn.evaluation import summarize_scores

    report = {
        "version": _JSON_VERSION,
        "sigma": sigma,
        "methods": [row._asdict() for row in summarize_scores(scores)],
        "scores": [score._asdict() for score in scores],
    }
    return to_json(report, indent=1, inf_nan_mode="null", ensure_ascii=True).decode()
