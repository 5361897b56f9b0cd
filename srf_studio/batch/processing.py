"""The three stages of one task: load the source, render the pipeline, save the result."""

import json
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from srf_studio.batch.defect_log import DefectLog
from srf_studio.batch.legacy_results import is_legacy_result
from srf_studio.batch.origins import Origin, lock_target, record_origin
from srf_studio.batch.plan import get_mask_path
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.tasks import (
    Task,
    TaskReport,
    check_existing_target,
    create_failure_report,
    create_skip_report,
)
from srf_studio.core.metadata import format_history_entry
from srf_studio.core.picture import Picture
from srf_studio.core.threads import exhaust_generator
from srf_studio.files.atomic import check_writable
from srf_studio.files.conversion import describe_conversions
from srf_studio.files.digests import hash_file
from srf_studio.files.errors import translate_io_errors
from srf_studio.files.formats import TIFF, get_output_format
from srf_studio.files.levels import Levels, rescale_to_dtype
from srf_studio.files.reading import read
from srf_studio.files.writing import write
from srf_studio.pipeline.export import convert_for_export
from srf_studio.pipeline.node import Node
from srf_studio.pipeline.render import render_pipeline


@dataclass(frozen=True)
class TaskImage:
    """A task's source or result, between two stages."""

    picture: Picture
    origin: Origin
    defects: DefectLog


@dataclass(frozen=True)
class TaskProcessor:
    task: Task
    recipe: Recipe
    overwrite: bool = False

    def load_source(self) -> TaskImage | TaskReport:
        """Read the source, or return the final report if the target exists or is not writable."""
        source, target = self.task
        try:
            origin = Origin(hash_file(source), self.recipe.digest)
            if report := self._check_target(origin):
                return report
            picture = read(source)
            describe_conversions(picture, target)  # Raises if the format would drop planes.
            with translate_io_errors("create the directory", target.parent):
                target.parent.mkdir(parents=True, exist_ok=True)
            check_writable(target)
        except Exception as error:
            return create_failure_report(self.task, error)
        return TaskImage(picture, origin, DefectLog(keeps_masks=self.recipe.save_mask))

    def render_result(
        self, source: TaskImage
    ) -> Generator[TaskReport, None, TaskImage | TaskReport]:
        """Yield progress reports, and return the result or a failure report."""
        try:
            nodes = _denoise_on_mosaic(source.picture, self.recipe.nodes)
            with closing(
                render_pipeline(source.picture, nodes, dtype=self.recipe.dtype)
            ) as updates:
                while True:
                    update = next(updates)
                    source.defects.record_update(update)
                    position = update.node_index + update.completed_count / max(
                        update.total_count, 1
                    )
                    yield TaskReport(self.task, "running", progress=position / max(len(nodes), 1))
        except StopIteration as stop:
            return TaskImage(stop.value, source.origin, source.defects)
        except Exception as error:
            return create_failure_report(self.task, error)

    def save_result(self, result: TaskImage) -> TaskReport:
        """Write the result, unless another batch has created the target since `load_source`."""
        try:
            with lock_target(self.task.target):
                return self._check_target(result.origin) or self._write_files(result)
        except Exception as error:
            return create_failure_report(self.task, error)

    def run_stages(self) -> TaskReport:
        """Run all stages, and return the final report."""
        image = self.load_source()
        if isinstance(image, TaskImage):
            image = exhaust_generator(self.render_result(image))
        return self.save_result(image) if isinstance(image, TaskImage) else image

    def _check_target(self, origin: Origin) -> TaskReport | None:
        report = None if self.overwrite else check_existing_target(self.task, origin)
        if report and report.is_unverified and is_legacy_result(*self.task, self.recipe):
            return create_skip_report(self.task)
        return report

    def _write_files(self, result: TaskImage) -> TaskReport:
        (source, target), recipe, picture = self.task, self.recipe, result.picture
        is_heic_to_tiff = picture.metadata.format == "HEIC" and get_output_format(target) is TIFF
        if is_heic_to_tiff and recipe.dtype is None and picture.pixels.dtype == np.uint8:
            pixels = rescale_to_dtype(picture.pixels, Levels(0, 255), np.uint16)
            picture = picture.with_pixels(pixels)
        messages = [*result.defects.describe_defects(), *picture.metadata.notes]
        if mask := result.defects.create_mask_image(picture):
            mask_path = get_mask_path(target, is_stack=bool(mask.stack_shape))
            if mask_path.exists() and not self.overwrite:
                raise FileExistsError(f"{mask_path} exists; overwrite to replace it.")
            write(mask_path, mask.with_metadata(file_mode=picture.metadata.file_mode), warn=False)
            messages.append(f"The mask is in {mask_path}.")
        history = picture.metadata.history or (format_history_entry("export", ()),)
        last_entry = json.dumps(json.loads(history[-1]) | {"origin": str(result.origin)})
        picture = picture.with_metadata(history=(*history[:-1], last_entry))
        picture = convert_for_export(picture, recipe.export)
        encoding = recipe.encoding._asdict()
        messages += write(
            target, picture, **encoding, strip_location=recipe.strip_location, warn=False
        )
        record_origin(target, result.origin)
        message = " ".join([f"{source.name}:", *messages]) if messages else ""
        return TaskReport(self.task, "done", message)


def _denoise_on_mosaic(picture: Picture, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
    """Replace a RAW file's plain first denoising step with `develop`, which is more accurate."""
    if not (picture.metadata.raw and nodes) or nodes[0].has_mask or nodes[0].opacity < 1:
        return nodes
    from srf_studio.operations.develop import convert_denoise_settings

    parameters = convert_denoise_settings(picture, nodes[0].parameters)
    return nodes if parameters is None else (Node("develop", parameters), *nodes[1:])
