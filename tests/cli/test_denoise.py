import sys
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile

from srf_studio import Preset, denoise, estimate_noise, read, write
from srf_studio.cli import main
from srf_studio.restore.settings import DenoiseSettings


@pytest.fixture(autouse=True)
def _working_directory_with_image(tmp_path, monkeypatch, noisy_ramp):
    monkeypatch.chdir(tmp_path)
    write("a.png", noisy_ramp)


def run_denoise(command_line):
    return main(["denoise", *command_line.split()])


def test_default_output_path_and_overwrite_flag(noisy_ramp, capsys):
    assert run_denoise("a.png") == 0
    assert run_denoise("a.png --strength 0") == 1
    assert "add --overwrite" in capsys.readouterr().err
    result = read("a-denoised.png")
    np.testing.assert_array_equal(result.pixels, denoise(noisy_ramp))
    assert b"adaptive" in result.metadata.xmp
    assert run_denoise("a.png --strength 0 --overwrite") == 0
    np.testing.assert_array_equal(read("a-denoised.png").pixels, noisy_ramp)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--sigma 30 --strength 0.8", {"sigma": 30, "strength": 0.8}),
        ("--brightness-amount 0.2 --grain 0.5", {"brightness_amount": 0.2, "grain": 0.5}),
        ("--colour-amount 0.4 --no-hot-pixels", {"colour_amount": 0.4, "hot_pixels": False}),
    ],
)
def test_options_and_presets_match_python_api(noisy_ramp, options, settings):
    assert run_denoise(f"a.png -o b.png {options} --save-preset p.srfpreset") == 0
    assert run_denoise("a.png -o c.png --preset p.srfpreset") == 0
    assert run_denoise("a.png -o d.png --preset p.srfpreset --strength 0.1") == 0
    for name, overrides in (("b.png", {}), ("c.png", {}), ("d.png", {"strength": 0.1})):
        np.testing.assert_array_equal(
            read(name).pixels, denoise(noisy_ramp, **settings | overrides)
        )


def test_save_preset_requires_overwrite_flag(capsys):
    Path("notes").write_text("mine")
    assert run_denoise("a.png --save-preset notes") == 1
    assert "add --overwrite" in capsys.readouterr().err
    assert Path("notes").read_text() == "mine"


def test_method_override_discards_preset_model(noisy_ramp):
    Preset(settings=DenoiseSettings(method="srf", model=Path("mine"), grain=0.5)).save("p")
    assert run_denoise("a.png -o b.png --preset p --method adaptive") == 0
    np.testing.assert_array_equal(read("b.png").pixels, denoise(noisy_ramp, grain=0.5))


def test_unsupported_option_prints_warning(capsys):
    assert run_denoise("a.png --rho 3") == 0
    assert "--rho has no effect on the method adaptive" in capsys.readouterr().err


def test_noise_profile_option_matches_python_api(noisy_ramp):
    profile = estimate_noise(noisy_ramp // 3)
    profile.save("noise.json")
    assert run_denoise("a.png -o b.png --noise-profile noise.json") == 0
    np.testing.assert_array_equal(read("b.png").pixels, denoise(noisy_ramp, noise=profile))


def test_batch_continues_after_corrupt_file_and_skips_existing_outputs(capsys):
    Path("0.png").write_bytes(Path("a.png").read_bytes()[:500])
    assert run_denoise(". -o out --format tif") == 1
    assert "0.png: it is damaged" in capsys.readouterr().err
    Path("0.png").unlink()
    assert run_denoise(". -o out --format tif") == 0
    assert "0 done, 1 skipped, 0 failed." in capsys.readouterr().err
    assert [path.name for path in Path("out").iterdir()] == ["a.tif"]


def test_all_stack_planes_are_denoised_and_preserved(noisy_ramp, capsys):
    stack = np.moveaxis(noisy_ramp, 2, 0).astype(np.uint16) * 16
    tifffile.imwrite("z.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    assert run_denoise("z.tif") == 0
    roughness = [
        np.diff(s.astype(float), axis=1).std((1, 2))
        for s in (stack, tifffile.imread("z-denoised.tif"))
    ]
    assert (roughness[1] < roughness[0] / 2).all()
    assert run_denoise("z.tif -o z.png") == 1
    assert "only one of the 3 planes" in capsys.readouterr().err


def test_bit_depth_conversion_prints_warning(noisy_ramp, capsys):
    write("deep.png", noisy_ramp.astype(np.uint16) * 257)
    assert run_denoise("deep.png -o b.jpg") == 0
    assert "deep.png: JPEG can't hold 16-bit values" in capsys.readouterr().err


def test_heic_input_writes_16_bit_tiff(noisy_ramp):
    pillow_heif.from_bytes("RGB", (64, 48), noisy_ramp.tobytes()).save("h.heic")
    assert run_denoise("h.heic --strength 0") == 0
    expected = read("h.heic").pixels.astype(np.uint16) * 257
    np.testing.assert_array_equal(tifffile.imread("h-denoised.tif"), expected, strict=True)


@pytest.mark.parametrize(
    ("command_line", "expected_status", "expected_message"),
    [
        ("absent.png", 1, "absent.png: no such file"),
        ("a.png -o a.png/b.png", 1, "Can't write b.png"),
        ("a.png -o absent/b.png", 1, "there is no directory"),
        ("a.png --model absent.srfmodel", 1, "absent.srfmodel"),
        ("a.png --preset a.png", 1, "Can't read a.png"),
        ("a.png --noise-profile absent.json", 1, "absent.json"),
        ("a.png -o b.gif", 2, "must end in"),
        ("a.png --sigma -1", 2, "sigma must be"),
        ("a.png --strength nan", 2, "strength must be"),
        (". -o a.png", 2, "need a directory"),
        (". -o new.png", 2, "need a directory"),
        ("a.png -o new", 2, "write -o new/"),
        ("absent -o new", 1, "absent: no such file"),
        ("a.png --save-preset a.png --overwrite", 2, "my.srfpreset"),
    ],
)
def test_invalid_input_prints_one_error_line_and_writes_nothing(
    command_line, expected_status, expected_message, capsys
):
    assert run_denoise(command_line) == expected_status
    (message,) = capsys.readouterr().err.strip().splitlines()
    assert expected_message in message
    assert [path.name for path in Path().iterdir()] == ["a.png"]


def test_dask_cluster_output_matches_python_api(noisy_ramp, monkeypatch, capsys):
    from distributed import LocalCluster

    Path("0.png").touch()
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **options) as cluster:
        assert run_denoise(f". -o out --scheduler {cluster.scheduler_address}") == 1
        with monkeypatch.context() as patch_context:
            patch_context.setitem(sys.modules, "distributed", None)
            assert run_denoise(f". --scheduler {cluster.scheduler_address}") == 2
    assert "srf-studio[cluster]" in capsys.readouterr().err
    np.testing.assert_array_equal(read("out/a.png").pixels, denoise(noisy_ramp))


def test_saved_preset_keeps_the_noise_profile_of_the_unprocessed_image(noisy_ramp):
    assert run_denoise("a.png --measure-noise a.png --save-preset p") == 0
    assert Preset.load("p").settings.noise == estimate_noise(noisy_ramp)


def test_dtype_option_selects_a_format_that_can_store_it(noisy_ramp):
    assert run_denoise("a.png --dtype float32") == 0
    expected = denoise(noisy_ramp, dtype="float32")
    np.testing.assert_array_equal(read("a-denoised.tif").pixels, expected, strict=True)


def test_wildcards_are_expanded_and_brackets_are_literal(noisy_ramp):
    write("b[1].png", noisy_ramp)
    write("b1.png", noisy_ramp)
    assert run_denoise("?.png b[1]*.png -o out --strength 0") == 0
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.png", "b[1].png"]


def test_unsupported_files_are_counted_and_unverified_results_exit_1(capsys):
    Path("b.psd").touch()
    assert run_denoise(". --strength 0") == 0
    messages = capsys.readouterr().err
    assert "Skipped b.psd" in messages
    assert "1 done, 1 skipped, 0 failed." in messages
    Path("a-denoised.png").write_text("mine")
    assert run_denoise(". --strength 0") == 1
    assert "no record of its source" in capsys.readouterr().err


def test_result_never_replaces_the_mask(capsys):
    write("a-mask.png", np.ones((48, 64), bool))
    assert run_denoise(". --mask a-mask.png --name {name}-mask --overwrite") == 2
    assert "would replace a-mask.png" in capsys.readouterr().err
