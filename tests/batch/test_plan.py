from pathlib import Path

import numpy as np
import pytest

from srf_studio.batch.origins import Origin, record_origin
from srf_studio.batch.plan import plan
from srf_studio.core.errors import InvalidInputError
from srf_studio.files.digests import hash_file


@pytest.fixture
def plan_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def plan_files(files, inputs=(".",), **options):
        for file in map(Path, files):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        tasks = plan(inputs, "denoise", **options)
        return {source.as_posix(): target.as_posix() for source, target in tasks}

    return plan_files


def test_outputs_default_to_source_directory(plan_files):
    others = ["notes.txt", "._a.JPG", "a-denoised.JPG", "b-inpainted.png", "sub/c.png"]
    assert plan_files(["a.JPG", "b.heic", "c.NEF", *others]) == {
        "a.JPG": "a-denoised.JPG",
        "b.heic": "b-denoised.tif",
        "c.NEF": "c-denoised.tif",
    }


def test_an_ome_tiff_keeps_its_double_extension(plan_files):
    assert plan_files(["a.ome.tif", "b-denoised.ome.tif"]) == {"a.ome.tif": "a-denoised.ome.tif"}
    assert plan_files([], extension="png") == {"a.ome.tif": "a-denoised.png"}


def test_subdirectories_are_mirrored_and_output_directory_is_excluded(plan_files):
    files = ["a.png", "day/a.png", "out/a.png", "mask.png"]
    assert plan_files(files, folder="out", recursive=True, exclude=["mask.png"]) == {
        "a.png": "out/a.png",
        "day/a.png": "out/day/a.png",
    }


def test_output_in_source_directory_does_not_overwrite_sources(plan_files):
    assert plan_files(["a.png"], folder=".") == {"a.png": "a-denoised.png"}
    with pytest.raises(ValueError, match=r"would replace a\.png"):
        plan_files([], pattern="{name}")


def test_pattern_may_replace_an_earlier_result_but_no_other_input(plan_files):
    options, source, target = (
        {"extension": "tif", "pattern": "clean {name}"},
        "{0}.png",
        "clean {0}.tif",
    )
    assert plan_files([source], **options) == {source: target}
    with pytest.raises(InvalidInputError, match=r"would replace clean \{0\}\.tif"):
        plan_files([target], **options)
    record_origin(Path(target), Origin(hash_file(Path(source)), "0" * 16))
    assert plan_files([], **options) == {source: target}
    with pytest.raises(InvalidInputError, match="which is an input"):
        plan_files([], [source, target], **options)


def test_format_that_cannot_store_dtype_becomes_tiff(plan_files):
    targets = plan_files(["a.jpg", "b.png"], dtype="uint16").values()
    assert list(targets) == ["a-denoised.tif", "b-denoised.png"]
    assert plan_files([], dtype="float32")["b.png"] == "b-denoised.tif"


def test_unsupported_files_and_unreadable_directories_are_omissions(plan_files, monkeypatch):
    plan_files(["a.png", "b.psd", ".hidden", "locked/c.png", "open/d.png"])
    list_entries = Path.iterdir

    def deny_locked_directory(path):
        if path.name == "locked":
            raise PermissionError(13, "Permission denied")
        return list_entries(path)

    monkeypatch.setattr(Path, "iterdir", deny_locked_directory)
    tasks = plan(["."], "denoise", recursive=True)
    assert [task.source.name for task in tasks] == ["a.png", "d.png"]
    unsupported, unreadable = tasks.omissions
    assert (unsupported.status, unreadable.status) == ("skipped", "failed")
    assert "b.psd" in unsupported.message
    assert unreadable.message == "Can't read locked: permission denied."


def test_duplicate_stems_are_disambiguated(plan_files):
    assert plan_files(
        ["x/a.jpg", "x/a.nef", "y/b.png", "z/b.png"], "xyz", folder="o", extension="png"
    ) == {
        "x/a.jpg": "o/a-jpg.png",
        "x/a.nef": "o/a-nef.png",
        "y/b.png": "o/y-b.png",
        "z/b.png": "o/z-b.png",
    }


def test_targets_are_unique(plan_files):
    generator = np.random.default_rng(0)
    parts = (["x/s/", "y/s/", "x/"], ["a", "A", "a-png", "s-a", "a-1"], [".png", ".PNG", ".dng"])
    for _ in range(30):
        files = {"".join(map(generator.choice, parts)) for _ in range(15)}
        targets = plan_files([], sorted(files), folder="out", extension="tif")
        assert len({target.casefold() for target in targets.values()}) == len(files)


@pytest.mark.parametrize(
    "options", [{"pattern": "x"}, {"pattern": "../{name}"}, {"extension": "gif"}]
)
def test_invalid_options_raise(plan_files, options):
    with pytest.raises(ValueError, match="must"):
        plan_files(["a.png"], **options)
