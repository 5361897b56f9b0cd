import csv
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image
from roifile import ImagejRoi, roiwrite

import srf_studio as srf
from srf_studio.cli import main
from tests.analysis.test_tensor import make_grating


@pytest.fixture(autouse=True)
def _shared_qt_application(qapp):
    """Create the shared QApplication first: GUI tests cannot use the one `inspect` creates."""


@pytest.fixture
def grating_path(tmp_path):
    path = tmp_path / "stripes & <b>.png"
    Image.fromarray(make_grating(30).astype(np.uint8)).save(path, dpi=(254, 254))
    return path


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_report_of_a_private_source_is_private(grating_path, tmp_path):
    grating_path.chmod(0o600)
    assert main(["inspect", str(grating_path), "-o", str(tmp_path / "out")]) == 0
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("out/stripes*")} == {0}


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_headless_run_writes_maps_tables_and_figures(grating_path, tmp_path):
    display_variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    environment = {
        name: value for name, value in os.environ.items() if name not in display_variables
    }
    argv = [
        "inspect",
        grating_path,
        "-o",
        tmp_path / "out",
        "--rho",
        "2",
        "--region",
        "5",
        "6",
        "9",
        "8",
    ]
    subprocess.run([sys.executable, "-m", "srf_studio", *argv], env=environment, check=True)
    prefix = tmp_path / "out" / grating_path.stem
    picture = srf.read(grating_path)
    maps = (
        srf.orientation(picture, rho=2)._asdict()
        | srf.steered_derivatives(picture, rho=2)._asdict()
    )
    for name, expected in maps.items():
        np.testing.assert_array_equal(tifffile.imread(f"{prefix}-{name}.tif"), expected)
    assert srf.read(f"{prefix}-angle.tif").metadata.resolution == picture.metadata.resolution
    full_image_row, region = read_csv_rows(prefix.with_name(f"{prefix.name}-regions.csv"))
    assert float(full_image_row["angle (°)"]) == pytest.approx(30, abs=0.2)
    assert (region["x"], region["y"], region["width"]) == ("5", "6", "9")
    for name in ("marginals", "joint", "histograms", "derivatives", "orientation"):
        assert np.asarray(Image.open(f"{prefix}-{name}.png")).std() > 10


def test_stack_output_has_map_and_row_per_plane(tmp_path):
    planes = np.stack([make_grating(10), make_grating(-50)]).astype(np.float32)
    planes[1, 3, 3] = np.nan
    tifffile.imwrite(tmp_path / "z.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    assert main(["inspect", str(tmp_path / "z.tif"), "-o", str(tmp_path / "out")]) == 0
    angles = tifffile.imread(tmp_path / "out" / "z-angle.tif")
    np.testing.assert_allclose(angles[:, 20, 20], [10, -50], atol=0.2)
    rows = read_csv_rows(tmp_path / "out" / "z-regions.csv")
    assert [row["region"] for row in rows] == ["Whole image Z=1", "Whole image Z=2"]


def test_batch_continues_after_corrupt_file_and_skips_own_outputs(tmp_path, capsys):
    Image.new("L", (1, 1)).save(tmp_path / "dot.png")
    (tmp_path / "broken.png").write_bytes(b"no picture")
    argv = ["inspect", str(tmp_path), "-o", str(tmp_path)]
    assert main(argv) == 1
    assert "broken.png" in (messages := capsys.readouterr().err)
    assert "1 done, 0 skipped, 1 failed" in messages
    main(argv)
    assert "0 done, 1 skipped, 1 failed" in capsys.readouterr().err


def test_existing_output_is_not_overwritten(grating_path, tmp_path, capsys):
    existing_path = tmp_path / f"{grating_path.stem}-energy.tif"
    existing_path.write_text("mine")
    assert main(["inspect", str(grating_path), "-o", str(tmp_path)]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert existing_path.read_text() == "mine"


@pytest.mark.parametrize(
    "invalid_options",
    [
        ["--rho", "0"],
        ["--rho", "nan"],
        ["--region", *"0005"],
        ["--polygon", *"0055"],
        ["--min-energy", "2"],
    ],
)
def test_invalid_options_write_nothing(grating_path, tmp_path, invalid_options):
    assert main(["inspect", str(grating_path), "-o", str(tmp_path / "out"), *invalid_options]) == 2
    assert not (tmp_path / "out").exists()


def test_region_outside_image_is_rejected(grating_path, tmp_path, capsys):
    argv = ["inspect", str(grating_path), "-o", str(tmp_path / "out"), "--region", "900", *"055"]
    assert main(argv) == 1
    assert "Region 1 lies outside" in capsys.readouterr().err


def run_without_figures(*arguments):
    return main(["inspect", *map(str, arguments), "--no-figures", "--no-maps"])


def test_summary_has_a_row_for_each_image_plane_and_region(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planes = np.stack([make_grating(10), make_grating(-50)]).astype(np.float32)
    tifffile.imwrite("z.tif", planes, imagej=True, metadata={"axes": "ZYX"})
    srf.write("=a.tif", planes[1])
    roiwrite("z.roi", ImagejRoi.frompoints([[4, 4], [24, 4], [4, 14]], name='@cell, "1"'))
    assert run_without_figures("z.tif", "-o", "out", "--roi", "{name}.roi") == 0
    assert run_without_figures("=a.tif", "-o", "out", "--polygon", *"009099") == 0
    rows = read_csv_rows(tmp_path / "out" / "summary.csv")
    assert [(r["file"], r["plane"], r["region"], round(float(r["angle (°)"]))) for r in rows] == [
        ("'=a.tif", "", "Whole image", -50),
        ("'=a.tif", "", "Polygon 1", -50),
        ("z.tif", "Z=1", "Whole image", 10),
        ("z.tif", "Z=1", '\'@cell, "1"', 10),
        ("z.tif", "Z=2", "Whole image", -50),
        ("z.tif", "Z=2", '\'@cell, "1"', -50),
    ]
    assert rows[-1]["pixels"] == "100"


def test_resumed_batch_has_complete_summary_and_rejects_other_options(grating_path, tmp_path):
    argv, summary_path = [tmp_path, "-o", tmp_path / "out"], tmp_path / "out" / "summary.csv"
    assert run_without_figures(*argv) == 0
    summary = summary_path.read_bytes()
    summary_path.unlink()
    assert run_without_figures(*argv) == 0
    assert run_without_figures(*argv, "--gradient", "spline") == 1
    assert summary_path.read_bytes() == summary
    summary_path.write_text("mine")
    assert run_without_figures(*argv) == 1
    assert summary_path.read_text() == "mine"


@pytest.mark.parametrize("gradient", ["smoothed", "spline"])
def test_thresholds_select_the_same_pixels_as_the_maps(tmp_path, noisy_ramp, gradient):
    srf.write(tmp_path / "a.png", noisy_ramp)
    options = ["--gradient", gradient, "--min-coherence", "0.2", "--min-energy", "0.3"]
    assert main(["inspect", str(tmp_path / "a.png"), "-o", str(tmp_path), *options]) == 0
    _, coherence, energy = srf.orientation(noisy_ramp, gradient=gradient)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a-coherence.tif"), coherence)
    (row,) = read_csv_rows(tmp_path / "summary.csv")
    assert 0 < int(row["pixels"]) == np.sum((coherence >= 0.2) & (energy >= 0.3 * energy.max()))
