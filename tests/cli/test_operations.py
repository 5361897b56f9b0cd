"""An operation that a test registers works everywhere, with no code of its own in the CLI."""

from pathlib import Path
from typing import Literal

import numpy as np
import pytest
from pydantic import Field

from srf_studio import Picture, Preset, apply_pipeline, read, write
from srf_studio.batch.plan import plan
from srf_studio.batch.recipe import Recipe
from srf_studio.batch.running import run_batch
from srf_studio.cli import main
from srf_studio.core.parameters import ArrayParameter, Parameters
from srf_studio.operations import list_operations, register_operation, unregister_operation
from srf_studio.operations.operation import Operation


class OffsetParameters(Parameters):
    offset: float | tuple[float, ...] = Field(description="Added to 100% of the pixels.")
    repeat_count: int = Field(default=1, ge=1, le=3)
    sign: Literal[1, -1] = 1
    is_active: bool = True
    name: str = ""
    kernel: ArrayParameter | None = None


def render_offset(request, parameters):
    factor = parameters.repeat_count * parameters.sign * parameters.is_active
    kernel_depth = 0 if parameters.kernel is None else len(parameters.kernel)
    offset = np.multiply(parameters.offset, factor) + kernel_depth + len(parameters.name)
    return request.process_tiles(lambda frame, tile: request.read_pixels(frame, tile) + offset)


@pytest.fixture(autouse=True)
def _offset_operation(tmp_path, monkeypatch, noisy_ramp):
    monkeypatch.chdir(tmp_path)
    write("a.tif", noisy_ramp.astype(np.int16))
    register_operation(
        "shift", "add an offset", Operation("Shift", OffsetParameters, render_offset)
    )
    yield
    unregister_operation("shift")


def run_command(command_line):
    return main(command_line.split())


@pytest.mark.parametrize(
    ("options", "expected_offset"),
    [
        ("--offset 5", 5),
        ("--offset 5 --shift-name abc", 8),
        ("--offset 1,2,3 --repeat-count 2 --sign -1", (-2, -4, -6)),
        ("--offset 5 --no-is-active --kernel kernel.tif", 4),
    ],
)
def test_flags_and_saved_preset_set_the_parameters(noisy_ramp, options, expected_offset):
    write("kernel.tif", Picture(np.ones((4, 5, 5), np.float32), "ZYX", ("grey",)))
    assert run_command(f"shift {options} a.tif --save-preset p") == 0
    Path("kernel.tif").unlink()
    assert run_command("apply a.tif --preset p") == 0
    for name in ("a-shift.tif", "a-processed.tif"):
        np.testing.assert_array_equal(read(name).pixels, noisy_ramp + np.array(expected_offset))


def test_preset_of_several_steps_matches_apply_pipeline(capsys):
    steps = [("shift", {"offset": 7}), ("crop", {"rect": (1, 2, 9, 12)})]
    Preset(steps=steps).save("p")
    assert run_command("apply . --preset p -o cli") == 0
    list(run_batch(plan(["."], "apply", folder="python"), Recipe(Preset.load("p").nodes)))
    assert run_command("crop a.tif --rect 1 2 9 12 -o cropped.tif") == 0
    expected = apply_pipeline(read("a.tif").pixels, steps)
    np.testing.assert_array_equal(read("cli/a.tif").pixels, expected)
    np.testing.assert_array_equal(read("python/a.tif").pixels, expected)
    np.testing.assert_array_equal(read("cropped.tif").pixels + 7, expected)
    assert run_command("shift a.tif --preset p") == 2
    assert "srf-studio apply" in capsys.readouterr().err


def test_mask_flag_matches_the_mask_argument():
    mask = np.tri(48, 64, dtype=bool)
    write("mask.png", mask)
    Preset(steps=[("inpaint", {"method": "pairwise"})]).save("p")
    assert run_command("shift a.tif --offset 50 --mask mask.png") == 0
    assert run_command("apply a.tif --preset p") == 2
    assert run_command("apply a.tif --preset p --mask mask.png") == 0
    for name, step in {
        "a-shift.tif": ("shift", {"offset": 50, "mask": mask}),
        "a-processed.tif": ("inpaint", {"method": "pairwise", "mask": mask}),
    }.items():
        np.testing.assert_array_equal(
            read(name).pixels, apply_pipeline(read("a.tif").pixels, [step])
        )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ("", "--offset is required"),
        ("--offset x", "must be a number; got 'x'"),
        ("--offset 1 --sign 2", "must be one of 1, -1"),
        ("--offset 1 --repeat-count 4", "repeat_count must be an integer from 1 to 3"),
    ],
)
def test_invalid_flag_is_a_usage_error(capsys, options, expected_message):
    assert run_command(f"shift a.tif {options}") == 2
    assert expected_message in capsys.readouterr().err


def test_every_operation_has_help(capsys):
    assert run_command("--help") == 0
    assert "add an offset" in capsys.readouterr().out
    for name in list_operations():
        assert run_command(f"{name} --help") == 0
    assert "Added to 100% of the pixels. (required)" in " ".join(capsys.readouterr().out.split())
