from pathlib import Path

import numpy as np
import pytest
import tifffile

from srf_studio import Picture, Preset, detect_defects, inpaint, read, read_mask, write
from srf_studio.cli import main
from srf_studio.fields.model_file import get_bundled_model_path

MASK = np.zeros((48, 64), bool)
MASK[20:25, 30:35] = True


@pytest.fixture
def damaged_image(tmp_path, monkeypatch, noisy_ramp):
    monkeypatch.chdir(tmp_path)
    pixels = np.where(MASK[..., None], np.uint8(0), noisy_ramp)
    write("a.png", pixels)
    write("mask.png", MASK)
    return pixels


def run_inpaint(command_line):
    return main(["inpaint", *command_line.split()])


def test_mask_option_matches_python_api_and_is_excluded_from_inputs(damaged_image):
    assert run_inpaint(". --mask mask.png") == 0
    assert sorted(path.stem for path in Path().iterdir()) == ["a", "a-inpainted", "mask"]
    np.testing.assert_array_equal(read("a-inpainted.png").pixels, inpaint(damaged_image, MASK))


@pytest.mark.parametrize("options", ["a.png --infrared infrared.png", "scan.tif"])
def test_detect_uses_infrared_channel(damaged_image, options):
    grain = np.random.default_rng(0).integers(-2, 3, MASK.shape)
    infrared = (np.where(MASK, 40, 220) + grain).astype(np.uint8)
    write("infrared.png", infrared)
    write(
        "scan.tif",
        Picture.from_image(damaged_image).with_other_pages([Picture.from_image(infrared)]),
    )
    assert run_inpaint(f"{options} --detect -o b.tif") == 0
    result = read("b.tif").pixels
    assert result[MASK].min() > 50
    np.testing.assert_array_equal(result[:10], damaged_image[:10])
    if options == "scan.tif":
        np.testing.assert_array_equal(tifffile.imread("b.tif", key=1), infrared)


@pytest.mark.parametrize(
    ("options", "expected_status", "expected_message"),
    [
        ("--mask small.png", 1, "a.png: The mask is 5×4 pixels, but the image is 64×48."),
        ("--mask all.png", 1, "nothing is left to fill from"),
        ("--mask absent.png", 1, "absent.png"),
        ("--detect --infrared small.png", 1, "5×4"),
        ("--detect --sensitivity 2", 2, "sensitivity must be"),
        ("--mask mask.png --infrared mask.png", 2, "go with --detect"),
        ("--mask mask.png --save-mask", 2, "needs --detect"),
        ("", 2, "--mask --detect is required"),
    ],
)
def test_invalid_input_prints_error_and_writes_nothing(
    damaged_image, capsys, options, expected_status, expected_message
):
    write("small.png", MASK[:4, :5])
    write("all.png", MASK | True)
    assert run_inpaint(f"a.png {options}") == expected_status
    assert expected_message in capsys.readouterr().err
    assert not Path("a-inpainted.png").exists()


def test_detect_reports_and_saves_its_mask(damaged_image, capsys):
    write("infrared.png", np.where(MASK, 40, 220).astype(np.uint8))
    assert run_inpaint("a.png --detect --infrared infrared.png --save-mask --method adaptive") == 0
    mask = read_mask("a-inpainted.mask.png")
    expected = detect_defects(damaged_image, infrared=read("infrared.png").pixels)
    np.testing.assert_array_equal(mask, expected)
    assert f"a.png: Filled 1 defect: {mask.sum()} pixels" in capsys.readouterr().err
    result = read("a-inpainted.png").pixels
    np.testing.assert_array_equal(result, inpaint(damaged_image, mask, method="adaptive"))


def test_detect_uses_a_defects_model(damaged_image):
    Path("mine.srfmodel").write_bytes(get_bundled_model_path("defects").read_bytes())
    assert run_inpaint("a.png --detect --model mine.srfmodel --save-preset p") == 0
    (node,) = Preset.load("p").nodes
    assert (node.parameters.model.name, node.parameters.inpaint.model) == ("mine.srfmodel", None)
