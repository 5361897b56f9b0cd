import json
import re
from pathlib import Path

import numpy as np
import pytest

from srf_studio import apply_pipeline, denoise, estimate_noise
from srf_studio.batch.presets import Preset, get_preset_directory, list_preset_names
from srf_studio.restore.settings import DenoiseSettings

HEADER = {"format": "srf-studio preset", "version": 1, "name": "Night"}


@pytest.mark.parametrize("name", ["ISO 6400", "../a/b: 50% <x>", "夜", ".hidden"])
def test_presets_are_found_by_name(noisy_ramp, name):
    preset = Preset(
        name=name, settings=DenoiseSettings(grain=0.3, noise=estimate_noise(noisy_ramp))
    )
    assert preset.save().parent == get_preset_directory()
    assert list_preset_names() == [name]
    assert Preset.load(name) == preset
    with pytest.raises(FileNotFoundError, match="no preset Dusk; saved ones: " + re.escape(name)):
        Preset.load("Dusk")


def test_apply_matches_denoise(noisy_ramp):
    preset = Preset(name="Half", settings=DenoiseSettings(strength=0.5))
    np.testing.assert_array_equal(preset.apply(noisy_ramp), denoise(noisy_ramp, strength=0.5))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_handwritten_json(tmp_path, encoding):
    content = {**HEADER, "name": "Nuit d'été", "settings": {"strength": 2, "model": "m.srfmodel"}}
    text = json.dumps(content, indent="\t", ensure_ascii=False)
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    preset = Preset.load(tmp_path / "a.json")
    assert preset.name == "Nuit d'été"
    assert preset.settings == DenoiseSettings(strength=2, model=tmp_path / "m.srfmodel")


def test_load_normalizes_case_whitespace_and_numeric_strings(tmp_path):
    settings = {"method": " SRF", "sigma": "12.5"}
    content = {"format": "srf-studio preset", "version": "1", "settings": settings}
    (tmp_path / "Dusk.json").write_text(json.dumps(content))
    expected = Preset(name="Dusk", settings=DenoiseSettings(method="srf", sigma=12.5))
    assert Preset.load(tmp_path / "Dusk.json") == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"settings": {"strenght": 1}}, "strenght is not a known setting"),
        ({"settings": {"strength": "0,5"}}, "strength must be a number from 0 to 4, not '0,5'"),
        ({"settings": {"strength": 9}}, "strength must be a number from 0 to 4"),
        ({"settings": {"method": "magic"}}, "no method 'magic'"),
        ({"settings": {}, "version": 7}, "needs a newer SRF Studio"),
        ({"version": 2, "steps": [{"operation": "blur"}]}, "blur"),
        ({"version": 2, "steps": []}, "steps is wrong"),
        ({"format": "srf-studio project"}, "not an SRF Studio preset"),
    ],
)
def test_invalid_preset_error_names_the_cause(tmp_path, change, cause):
    (tmp_path / "a.json").write_text(json.dumps(HEADER | change))
    with pytest.raises(OSError, match=f"^Can't read a.json: .*{cause}"):
        Preset.load(tmp_path / "a.json")


def test_steps_survive_a_round_trip_and_match_apply_pipeline(tmp_path, noisy_ramp):
    steps = [
        ("remove_defects", {"sensitivity": 0.7}),
        ("crop", {"rect": (4, 2, 40, 50)}),
        ("denoise", {"strength": 0.5}),
    ]
    preset = Preset(name="Scan", steps=steps)
    loaded = Preset.load(preset.save(tmp_path / "a.srfpreset"))
    assert loaded == preset != Preset(name="Scan", steps=steps[::-1])
    assert loaded.settings == DenoiseSettings(strength=0.5)
    np.testing.assert_array_equal(loaded.apply(noisy_ramp), apply_pipeline(noisy_ramp, steps))


def test_saved_model_path_does_not_depend_on_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Preset(name="a", settings=DenoiseSettings(model="m.srfmodel")).save()
    assert Preset.load(path).settings.model == tmp_path / "m.srfmodel"


def test_replacing_any_stored_value_with_text_raises_os_error(tmp_path, noisy_ramp):
    path = tmp_path / "a.srfpreset"
    Preset(settings=DenoiseSettings(noise=estimate_noise(noisy_ramp))).save(path)
    text = path.read_text()
    values = list(re.finditer(r'(?<= )(-?\d[-+.\de]*|true|false|"[\w -]+")(?=,?$)', text, re.M))
    assert len(values) > 30
    for value in values:
        path.write_text(f'{text[: value.start()]}"invalid"{text[value.end() :]}')
        with pytest.raises(OSError, match=r"^Can't read a\.srfpreset: "):
            Preset.load(path)


def test_stored_version_2_loads():
    directory = Path(__file__).parents[1] / "stored"
    inpaint_options = {"model": directory / "mine.srfmodel"}
    steps = [
        ("remove_defects", {"sensitivity": 0.6, "inpaint": inpaint_options}),
        ("crop", {"rect": (1, 2, 5, 7), "enabled": False}),
        ("denoise", {"strength": 0.8, "opacity": 0.5}),
    ]
    assert Preset.load(directory / "preset-2.srfpreset") == Preset(name="Scan", steps=steps)
