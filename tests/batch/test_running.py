import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from srf_studio import denoise, read, write
from srf_studio.batch import processing
from srf_studio.batch.plan import plan
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.running import run_batch
from srf_studio.core.errors import get_log_path
from srf_studio.pipeline.node import create_node
from srf_studio.restore.settings import DenoiseSettings


def create_crop_recipe(size):
    return Recipe([create_node("crop", {"rect": (0, 0, size, size)})])


RECIPE, CROP_RECIPE = Recipe(DenoiseSettings()), create_crop_recipe(8)


@pytest.fixture
def tasks(tmp_path, noisy_ramp):
    for index, name in enumerate("abcd"):
        write(tmp_path / f"{name}.png", noisy_ramp + index)
    return plan([tmp_path], "denoise", folder=tmp_path / "out")


def get_final_statuses(reports):
    return sorted((r.task.source.stem, r.status) for r in reports if r.status != "running")


@pytest.mark.parametrize("use_executor", [False, True])
def test_corrupt_file_is_reported_and_batch_continues(tasks, use_executor):
    tasks[1].source.write_bytes(b"junk")
    tasks[2].target.parent.mkdir()
    tasks[2].target.write_bytes(b"old")
    with ThreadPoolExecutor(2) as pool:
        reports = list(run_batch(tasks, RECIPE, executor=pool if use_executor else None))
    assert get_final_statuses(reports) == [
        ("a", "done"),
        ("b", "failed"),
        ("c", "skipped"),
        ("d", "done"),
    ]
    assert tasks[2].target.read_bytes() == b"old"
    for source, target in (tasks[0], tasks[3]):
        np.testing.assert_array_equal(read(target).pixels, denoise(read(source).pixels))


def test_reading_and_writing_overlap_with_restoring(tasks, monkeypatch):
    # Restoring image 2, writing image 1 and reading image 3 must all reach the barrier.
    barrier = threading.Barrier(3, timeout=60)

    def wait_at_barrier_on_call(owner, name, call_count):
        function, calls = getattr(owner, name), []

        def call_with_barrier(*arguments, **options):
            calls.append(None)
            if len(calls) == call_count:
                barrier.wait()
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, call_with_barrier)

    wait_at_barrier_on_call(processing, "write", 1)
    wait_at_barrier_on_call(processing, "render_pipeline", 2)
    wait_at_barrier_on_call(processing, "read", 3)
    assert {status for _, status in get_final_statuses(run_batch(tasks, RECIPE))} == {"done"}


def test_cancellation_leaves_only_complete_outputs(tasks):
    reports = run_batch(tasks, RECIPE)
    next(report for report in reports if report.task == tasks[1])
    reports.close()
    assert list(tasks[0].target.parent.iterdir()) == [tasks[0].target]
    assert read(tasks[0].target).size == (48, 64)


def test_full_disk_fails_each_task_without_partial_files(tasks, full_disk):
    list(run_batch(tasks[:1], RECIPE))
    old = tasks[0].target.read_bytes()
    with full_disk(200):
        reports = list(run_batch(tasks, RECIPE, overwrite=True))
    assert get_final_statuses(reports) == [(name, "failed") for name in "abcd"]
    assert [path.read_bytes() for path in tasks[0].target.parent.iterdir()] == [old]


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp", "bmp"])
def test_only_a_result_of_the_same_source_and_recipe_is_skipped(tasks, noisy_ramp, extension):
    (task,) = plan([tasks[0].source], "denoise", folder=tasks[0].target.parent, extension=extension)

    def run_task(recipe):
        *_, report = run_batch([task], recipe)
        return report

    assert run_task(CROP_RECIPE).status == "done"
    assert len(list(task.target.parent.iterdir())) == (2 if extension == "bmp" else 1)
    result_bytes, report = task.target.read_bytes(), run_task(create_crop_recipe(8))
    assert (report.status, report.is_unverified) == ("skipped", False)
    for recipe in (create_crop_recipe(9), Recipe(CROP_RECIPE.nodes, strip_location=True)):
        report = run_task(recipe)
        assert (report.status, "other options" in report.message) == ("failed", True)
    write(task.source, noisy_ramp[::-1])
    report = run_task(CROP_RECIPE)
    assert (report.status, "another source" in report.message) == ("failed", True)
    assert task.target.read_bytes() == result_bytes
    write(task.target, noisy_ramp)
    assert run_task(CROP_RECIPE).is_unverified


def test_result_that_another_batch_writes_meanwhile_is_kept(tasks):
    slow_reports = run_batch(tasks[:1], RECIPE)
    next(report for report in slow_reports if report.progress > 0)
    assert get_final_statuses(run_batch(tasks[:1], CROP_RECIPE)) == [("a", "done")]
    assert get_final_statuses(slow_reports) == [("a", "failed")]
    assert read(tasks[0].target).size == (8, 8)


def test_each_file_can_have_its_own_recipe(tasks):
    recipes = {task.source: create_crop_recipe(size) for size, task in enumerate(tasks, 5)}
    list(run_batch(tasks, recipes))
    assert [read(task.target).size[0] for task in tasks] == [5, 6, 7, 8]


def test_target_name_that_is_too_long_fails_only_its_task(tasks, noisy_ramp):
    write(tasks[0].source.with_name("0" * 250 + ".png"), noisy_ramp)
    reports = run_batch(plan([tasks[0].source.parent], "crop"), CROP_RECIPE)
    assert [status for _, status in get_final_statuses(reports)] == ["failed", *["done"] * 4]


def test_unexpected_exception_is_logged_with_its_traceback(tasks, monkeypatch):
    monkeypatch.setattr(processing, "render_pipeline", lambda *_, **__: int("x"))
    *_, report = run_batch(tasks[:1], RECIPE)
    assert report.status == "failed"
    assert str(get_log_path()) in report.message
    assert "in render_result" in get_log_path().read_text()


def test_recipe_can_be_sent_to_another_process():
    recipe = Recipe([create_node("inpaint", {"mask": np.eye(8, dtype=bool)})])
    assert pickle.loads(pickle.dumps(Recipe(recipe.nodes))).digest == recipe.digest
    assert Recipe([create_node("inpaint", {"mask": np.tri(8, dtype=bool)})]).digest != recipe.digest


def test_result_of_version_0_1_is_recognized_by_its_settings_and_content(tasks, noisy_ramp):
    entry = '{"job": "denoise", "method": "adaptive", "strength": 1.0, "hot_pixels": true}'
    task = tasks[0]._replace(target=tasks[0].source.with_name("old.jpg"))
    write(task.target, denoise(read(task.source)).with_metadata(history=(entry,)))

    def is_unverified(recipe):
        (report,) = run_batch([task], recipe)
        assert report.status == "skipped"
        return report.is_unverified

    assert not is_unverified(RECIPE)
    assert is_unverified(Recipe(DenoiseSettings(strength=0.5)))
    assert is_unverified(Recipe(DenoiseSettings(), strip_location=True))
    write(task.source, noisy_ramp[::-1, ::-1])
    assert is_unverified(RECIPE)
