"""Messages, errors and exit statuses shared by all subcommands."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from srf_studio.batch.tasks import TaskList, TaskReport

EXIT_SUCCESS, EXIT_FAILURE, EXIT_USAGE_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130
_PROGRESS_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"

# Control characters, line separators, bidirectional overrides and surrogates (undecodable bytes).
_CONTROL_CHARACTERS = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def print_message(message: str) -> None:
    """Print `message` to stderr, above any progress bar, with control characters escaped."""
    from tqdm import tqdm

    tqdm.write(_CONTROL_CHARACTERS.sub(lambda char: repr(char[0])[1:-1], message), file=sys.stderr)


def check_overwrite(path: Path, *, overwrite: bool) -> None:
    if os.path.isfile(path) and not overwrite:  # noqa: PTH113
        raise FileExistsError(f"{path} exists; add --overwrite to replace it.")


def print_reports(reports: Iterable["TaskReport"], tasks: "TaskList", *, has_summary: bool) -> int:
    """Consume `reports`, with a progress bar and their messages, and return the exit status."""
    from tqdm import tqdm

    status_counts: Counter[str] = Counter()
    total_count, has_unverified_target = len(tasks) + len(tasks.omissions), False
    with tqdm(total=total_count, bar_format=_PROGRESS_BAR_FORMAT, disable=None, leave=False) as bar:
        for report in reports:
            if report.status != "running":
                status_counts[report.status] += 1
            if report.message:
                print_message(report.message)
            has_unverified_target |= report.is_unverified
            position = status_counts.total() + (report.status == "running") * report.progress
            bar.update(max(min(position, total_count) - bar.n, 0))
    if has_summary:
        print_message("{done} done, {skipped} skipped, {failed} failed.".format_map(status_counts))
    return EXIT_FAILURE if status_counts["failed"] or has_unverified_target else EXIT_SUCCESS
