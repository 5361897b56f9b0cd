"""Window actions for benchmarks/wide.py. Each `time_*` function returns a latency in seconds."""

from functools import cache, partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from cases import BenchmarkCase
from inspection import measure_redraw_seconds, wait_until_idle
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QDialog, QFileDialog
from window import BenchmarkDriver, time_until_painted

from srf_studio.gui.controllers.batch import BatchController
from srf_studio.restore.inpaint_settings import InpaintSettings
from srf_studio.restore.settings import DenoiseSettings

get_driver = cache(BenchmarkDriver)


def close_document() -> None:
    if get_driver().workspace.image.has_picture():
        get_driver().mark_saved()
        get_driver().time_action(get_driver().get_action_trigger("close"))
    wait_until_idle(get_driver())


def open_case(
    case: BenchmarkCase, settings: DenoiseSettings | InpaintSettings | None = None
) -> BenchmarkDriver:
    close_document()
    window_driver = get_driver()
    window_driver.window.choose_operation("denoise")
    window_driver.workspace.parameters.set_field_settings(settings or DenoiseSettings())
    window_driver.open_file(case.path)
    window_driver.window.show_view("Image")
    wait_until_idle(window_driver)
    return window_driver


def stub_file_dialog(case: BenchmarkCase, dialog: str, path: object):
    return patch.object(QFileDialog, dialog, return_value=(str(path), f"*{case.path.suffix}"))


def time_open(case: BenchmarkCase) -> float:
    close_document()
    return get_driver().open_file(case.path)


def time_pan(case: BenchmarkCase) -> float:
    window_driver, (height, width) = open_case(case), case.picture.size
    window_driver.canvas.set_zoom(max(1, 3000 / width))
    wait_until_idle(window_driver)
    centers = np.linspace((0.35 * width, 0.4 * height), (0.65 * width, 0.6 * height), 40)
    return median(
        time_until_painted(partial(window_driver.canvas.set_view_center, QPointF(*center)))
        for center in centers
    )


def time_next_plane(case: BenchmarkCase) -> float:
    window_driver = open_case(case)
    frames = case.picture.list_frames()[1:6]
    return median(
        window_driver.time_action(partial(window_driver.workspace.image.set_frame, frame))
        for frame in frames
    )


def time_preview(case: BenchmarkCase) -> float:
    window_driver, ended = open_case(case), []
    window_driver.workspace.runs.ended.connect(on_run_ended := ended.append)
    seconds = window_driver.time_action(
        window_driver.get_action_trigger("preview"), lambda: bool(ended)
    )
    window_driver.workspace.runs.ended.disconnect(on_run_ended)
    return seconds


def time_denoise(options: dict[str, str], case: BenchmarkCase) -> float:
    window_driver = open_case(case, DenoiseSettings(**options))
    return window_driver.time_action(window_driver.get_action_trigger("denoise"))


def time_inpaint(options: dict[str, str], case: BenchmarkCase) -> float:
    window_driver = open_case(case, InpaintSettings(**options))
    with stub_file_dialog(case, "getOpenFileName", case.mask_path):
        window_driver.time_action(window_driver.get_action_trigger("load_mask"))
    wait_until_idle(window_driver)
    return window_driver.time_action(window_driver.get_action_trigger("inpaint"))


def time_operation(name: str, values: dict[str, object], path: Path) -> float:
    close_document()
    window_driver = get_driver()
    seconds = window_driver.open_file(path)
    if name != "develop":  # Opening a RAW file starts its development, so that time counts too.
        wait_until_idle(window_driver)
        seconds = 0
    window_driver.workspace.parameters.change_values(name, **values)
    document, runner = window_driver.workspace.image.document, window_driver.window.jobs.main_runner
    return seconds + window_driver.time_action(
        window_driver.get_action_trigger(name),
        lambda: bool(document.nodes) and document.is_rendered and not runner.busy,
    )


def time_named_action(name: str, case: BenchmarkCase) -> float:
    window_driver = open_case(case)
    return window_driver.time_action(window_driver.get_action_trigger(name))


def time_view(name: str, case: BenchmarkCase) -> float:
    window_driver = open_case(case)
    return measure_redraw_seconds(window_driver, partial(window_driver.window.show_view, name))


def _draw_stroke(window_driver: BenchmarkDriver, case: BenchmarkCase) -> list[float]:
    height, width = case.picture.size
    window_driver.get_action_trigger("brush")()
    wait_until_idle(window_driver)
    return window_driver.drag_mouse(
        np.linspace((0.3 * width, 0.3 * height), (0.6 * width, 0.5 * height), 30)
    )


def time_brush(case: BenchmarkCase) -> float:
    frames = _draw_stroke(window_driver := open_case(case), case)
    window_driver.release_mouse()
    return median(frames)


def time_undo(case: BenchmarkCase) -> float:
    """Time undoing an edit that changed every pixel."""
    window_driver = open_case(case)
    window_driver.workspace.parameters.change_values("levels", gamma=2)
    window_driver.time_action(window_driver.get_action_trigger("levels"))
    wait_until_idle(window_driver)
    return window_driver.time_action(window_driver.get_action_trigger("undo"))


def time_save(case: BenchmarkCase) -> float:
    window_driver = open_case(case)

    def save_as() -> None:
        window_driver.get_action_trigger("save_as")()
        for dialog in window_driver.window.findChildren(QDialog):
            if dialog.isVisible():
                dialog.accept()

    with stub_file_dialog(case, "getSaveFileName", case.output):
        return window_driver.time_action(save_as)


def time_batch(case: BenchmarkCase) -> float:
    close_document()
    window_driver = get_driver()
    window_driver.workspace.parameters.set_field_settings(DenoiseSettings())
    window_driver.window.findChild(BatchController).show_dialog(case.reset_batch_files())
    wait_until_idle(window_driver)
    dialog = window_driver.find_widget("batch_dialog")
    seconds = window_driver.time_action(
        dialog.start_button.click, lambda: window_driver.window.jobs.idle
    )
    dialog.clear_button.click()
    dialog.close()
    return seconds
