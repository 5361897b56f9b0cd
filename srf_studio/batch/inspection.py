"""The maps and tables of an image's inspection report, and the summary of many images."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from srf_studio.analysis.map_files import MAP_NAMES, export_map
from srf_studio.analysis.measurements import (
    COLUMNS,
    FrameMeasurer,
    MeasurementOptions,
    format_frame_suffix,
)
from srf_studio.analysis.regions import PolygonRegion
from srf_studio.analysis.source import PixelSource
from srf_studio.analysis.tables import Cell, format_cell, write_table
from srf_studio.batch.origins import lock_target
from srf_studio.core.arrays import Rect
from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Picture
from srf_studio.core.threads import exhaust_generator
from srf_studio.files.errors import translate_io_errors

CHART_NAMES = ("marginals", "joint", "histograms")
TABLE_SUFFIX = "-regions.csv"
_FIGURE_NAMES = (*CHART_NAMES, "derivatives", "orientation")
_SUMMARY_COLUMNS = (
    *("file", "plane", *COLUMNS, "pixels"),
    *("rho", "gradient", "min coherence", "min energy"),
)
_WHOLE_IMAGE_NAME = "Whole image"

Row = Sequence[Cell]


@dataclass(frozen=True)
class Report:
    """The content of one image's report, whose files have a common path prefix."""

    options: MeasurementOptions
    regions: Sequence[PolygonRegion] = ()
    has_maps: bool = True
    figure_extensions: Sequence[str] = (".png", ".svg")

    def list_paths(self, prefix: str) -> list[Path]:
        """Return the path of every file of the report."""
        suffixes = [
            TABLE_SUFFIX,
            *(f"-{name}.tif" for name in MAP_NAMES if self.has_maps),
            *(f"-{name}.csv" for name in CHART_NAMES if self.figure_extensions),
            *(
                f"-{name}{extension}"
                for name in _FIGURE_NAMES
                for extension in self.figure_extensions
            ),
        ]
        return [Path(prefix + suffix) for suffix in suffixes]

    def measure_image(self, picture: Picture) -> list[Row]:
        """Return a row for each frame and region, with the summary's columns after `file`."""
        bounds = Rect.from_shape(picture.size)
        regions = [PolygonRegion.from_rect(_WHOLE_IMAGE_NAME, bounds), *self.regions]
        for region in regions:
            if not region.bounds.intersect_with(bounds).size:
                raise InvalidInputError(
                    f"{region.name} lies outside the image, of {bounds.right}×{bounds.bottom}."
                )
        rows: list[Row] = []
        for frame in picture.list_frames():
            measurer = FrameMeasurer(PixelSource.from_picture(picture, frame), self.options)
            plane_name = format_frame_suffix(picture, frame).strip()
            for region in regions:
                measurement, pixel_count = exhaust_generator(measurer.measure_polygon(region))
                rect = region.bounds.intersect_with(bounds)
                location = plane_name, region.name, rect.left, rect.top, *rect.shape[::-1]
                rows.append((*location, *measurement, pixel_count, *astuple(self.options)))
        return rows

    def write_maps(self, picture: Picture, prefix: str) -> Iterator[float]:
        """Write the maps of all frames, yielding the completed fraction after each tile."""
        sources = [PixelSource.from_picture(picture, frame) for frame in picture.list_frames()]
        for index, name in enumerate(MAP_NAMES if self.has_maps else ()):
            path = f"{prefix}-{name}.tif"
            for completed_count, total_count in export_map(
                sources, name, self.options.rho, picture, path, self.options.gradient
            ):
                yield (index + completed_count / total_count) / len(MAP_NAMES)


def write_region_table(path: Path, rows: Sequence[Row]) -> None:
    """Write the `rows` of `Report.measure_image` in the format of the window's export."""
    write_table(
        path,
        COLUMNS,
        ((f"{name} {plane}".rstrip(), *cells[: len(COLUMNS) - 1]) for plane, name, *cells in rows),
    )


def list_report_files(directory: Path, *, recursive: bool) -> list[Path]:
    """Return the paths that can belong to the existing reports in `directory`."""
    return [
        path
        for table in directory.glob("**/" * recursive + f"*{TABLE_SUFFIX}")
        for path in Report(MeasurementOptions()).list_paths(str(table).removesuffix(TABLE_SUFFIX))
    ]


def read_summary(path: Path) -> dict[str, list[Row]] | None:
    """Return the rows of a summary by their `file` cell, or None if `path` is another table."""
    if not path.exists():
        return {}
    with (
        translate_io_errors("read", path, fallback_cause="it is not a CSV table"),
        path.open(encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        header, *rows = [row for row in csv.reader(file) if row] or [[]]
    if tuple(header) != _SUMMARY_COLUMNS:
        return None
    rows_by_file: dict[str, list[Row]] = {}
    for file_name, *cells in rows:
        rows_by_file.setdefault(file_name, []).append(list(map(_parse_cell, cells)))
    return rows_by_file


def update_summary(path: Path, rows_by_file: dict[str, list[Row]]) -> None:
    """Replace the rows of the files in `rows_by_file`, and keep those of other files."""
    with lock_target(path):
        summary = read_summary(path) or {}
        summary |= {format_cell(name): rows for name, rows in rows_by_file.items()}
        rows = ((name, *row) for name in sorted(summary) for row in summary[name])
        write_table(path, _SUMMARY_COLUMNS, rows)


def _parse_cell(text: str) -> Cell:
    """Parse a negative number, which `write_table` would escape as a formula if it were text."""
    try:
        return float(text) if text.startswith("-") else text
    except ValueError:
        return text
