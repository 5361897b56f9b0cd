import csv
import json
import os
import sys

import numpy as np
import pytest
from skimage import data, metrics

import srf_studio as srf
from srf_studio.cli import main

LANDSCAPE_IMAGE = data.camera()[100:148, 180:244]
MASK = np.zeros(LANDSCAPE_IMAGE.shape, np.uint8)
MASK[20:24, 5:60] = 255


@pytest.fixture
def data_directory(tmp_path):
    (tmp_path / "clean").mkdir()
    srf.write(tmp_path / "clean" / "a.png", LANDSCAPE_IMAGE)
    srf.write(tmp_path / "clean" / "b.png", data.astronaut()[100:164, 180:228])
    (tmp_path / "masks").mkdir()
    srf.write(tmp_path / "masks" / "bar.png", MASK)
    srf.write(tmp_path / "masks" / "flipped.png", MASK[::-1])
    return tmp_path


@pytest.fixture
def run_evaluate(data_directory, capsys):
    def run_with_options(*options):
        assert main(["evaluate", str(data_directory / "clean"), "--json", *map(str, options)]) == 0
        return json.loads(capsys.readouterr().out)

    return run_with_options


def test_means_and_paired_gains_match_scores(run_evaluate, data_directory):
    report = run_evaluate(
        "--method", "pairwise", "--method", "srf", "--csv", data_directory / "scores.csv"
    )
    scores = np.array([score["psnr"] for score in report["scores"]]).reshape(2, 2)
    gains = scores[:, 1] - scores[:, 0]
    row = report["methods"][1]
    assert row["psnr"] == pytest.approx(scores[:, 1].mean())
    assert (row["gain"], row["gain_error"]) == pytest.approx((gains.mean(), np.ptp(gains) / 2))
    with (data_directory / "scores.csv").open(encoding="utf-8-sig") as file:
        assert [float(r["psnr"]) for r in csv.DictReader(file)] == pytest.approx(scores.ravel())


def test_image_noise_is_independent_of_selection(run_evaluate):
    full_report, subset_report = (
        run_evaluate("--method", "srf", "--every", every) for every in (1, 2)
    )
    assert [score["psnr"] for score in subset_report["scores"]] == [
        full_report["scores"][0]["psnr"]
    ]


def test_inpainting_is_scored_on_full_image_per_mask(run_evaluate, data_directory):
    report = run_evaluate("--method", "srf", "--mask", data_directory / "masks")
    expected = metrics.peak_signal_noise_ratio(
        LANDSCAPE_IMAGE, srf.inpaint(LANDSCAPE_IMAGE, MASK, method="srf")
    )
    assert len(report["scores"]) == 4
    assert report["scores"][0]["psnr"] == pytest.approx(expected, abs=1e-3)
    assert list(report["methods"][0]["psnr_by_mask"]) == ["bar", "flipped"]


def test_infinite_psnr_is_serialized_as_null(run_evaluate):
    assert run_evaluate("--method", "srf", "--sigma", 0)["methods"][0]["psnr"] is None


@pytest.mark.parametrize("inpainting", [False, True])
def test_table_1_lists_published_and_default_rows(inpainting, data_directory, capsys):
    options = ["--mask", str(data_directory / "masks")] if inpainting else []
    assert main(["evaluate", str(data_directory / "clean"), "--table-1", *options]) == 0
    names = {line.split("|")[1].strip() for line in capsys.readouterr().out.splitlines()}
    assert names > {"Pairwise MRF", "SRF", "SRF with ST update", "SRF, default settings"}
    assert ("Generative SRF" in names) != inpainting


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--method", "patch"], "no method 'patch' to denoise"),
        (["--sigma", "-2"], "sigma must be"),
        (["--every", "0"], "--every"),
        (["--table-1", "--quality", "fast"], "--table-1 sets"),
    ],
)
def test_invalid_options_print_usage_error(options, expected_message, data_directory, capsys):
    assert main(["evaluate", str(data_directory / "clean"), *options]) == 2
    assert expected_message in capsys.readouterr().err


def test_mask_size_mismatch_reports_both_sizes(data_directory, capsys):
    srf.write(data_directory / "small.png", MASK[:30])
    assert (
        main(
            ["evaluate", str(data_directory / "clean"), "--mask", str(data_directory / "small.png")]
        )
        == 2
    )
    assert "64×30 pixels, but the image is 64×48" in capsys.readouterr().err


def test_unreadable_file_is_reported_and_skipped(tmp_path, noisy_ramp, capsys):
    srf.write(tmp_path / "b.png", noisy_ramp)
    (tmp_path / "a.png").touch()
    assert main(["evaluate", str(tmp_path), "--json"]) == 1
    out, err = capsys.readouterr()
    assert "a.png: it is empty" in err
    assert [score["picture"] for score in json.loads(out)["scores"]] == ["b.png"]


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems require Unicode file names.")
def test_undecodable_file_name_is_escaped_in_csv_and_json(tmp_path, noisy_ramp, capsys):
    directory, table_path = tmp_path / "latin-1", tmp_path / "scores.csv"
    directory.mkdir()
    srf.write(directory / os.fsdecode(b"caf\xe9.png"), noisy_ramp)
    assert main(["evaluate", str(directory), "--json", "--csv", str(table_path)]) == 0
    assert json.loads(capsys.readouterr().out)["scores"][0]["picture"] == "caf\\xe9.png"
    assert "caf\\xe9.png" in table_path.read_text("utf-8-sig")
