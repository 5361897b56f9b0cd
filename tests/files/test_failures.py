"""I/O failures name the file and the cause, and leave existing files unchanged."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile

from srf_studio import Picture, read, write
from srf_studio.files.atomic import remove_stale_temporary_files

FILE_NAMES = ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif", "a.bmp", "a.pnm", "a.jxl"]


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize("retained_fraction", [0.005, 0.3, 0.95])
def test_truncated_file_raises(tmp_path, noisy_ramp, name, retained_fraction):
    path = tmp_path / name
    write(path, noisy_ramp)
    os.truncate(path, int(path.stat().st_size * retained_fraction))
    with pytest.raises(OSError, match=rf"^Can't read {name}: it is [a-z ]+\.$"):
        read(path)


@pytest.mark.parametrize(
    "options", [{"imagej": True}, {"ome": True}, {}, {"metadata": None, "compression": "zlib"}]
)
def test_truncated_stack_never_loads_partially(tmp_path, random_pixels, options):
    path, pixels = tmp_path / "a.tif", random_pixels((6, 30, 30))
    tifffile.imwrite(path, pixels, **options)
    original_bytes = path.read_bytes()
    for length in range(100, len(original_bytes), 190):
        path.write_bytes(original_bytes[:length])
        try:
            recovered_pixels = read(path).pixels
        except OSError:
            continue
        np.testing.assert_array_equal(recovered_pixels, pixels)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", FILE_NAMES)
def test_mutated_files_load_or_raise_os_error(tmp_path, noisy_ramp, name):
    path, generator = tmp_path / name, np.random.default_rng(0)
    write(path, noisy_ramp[:8, :8])
    original_bytes, messages = path.read_bytes(), []
    signature_index = 4 if name == "a.avif" else 0
    for index in (signature_index, *generator.integers(min(len(original_bytes), 200), size=40)):
        data = bytearray(original_bytes)
        data[index] ^= 1 << generator.integers(8)
        path.write_bytes(data)
        try:
            picture = read(path)
        except OSError as error:
            messages.append(str(error))
        else:  # What opens must also save, whatever happened to its metadata.
            write(tmp_path / "b.tif", picture)
            np.testing.assert_array_equal(read(tmp_path / "b.tif").pixels, picture.pixels)
    assert messages[0] == f"Can't read {name}: it is not an image in a known format."
    assert all(re.fullmatch(rf"Can't read {name}: [^\n]+[^.]\.", text) for text in messages)
    assert len(messages) <= 40


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_corrupt_compressed_pixels_raise(tmp_path, noisy_ramp, name):
    path = tmp_path / name
    write(path, Picture.from_image(noisy_ramp).with_metadata(compression="deflate"))
    original_bytes = path.read_bytes()
    for index in range(2000, len(original_bytes) - 100, 500):
        data = bytearray(original_bytes)
        data[index] ^= 0x10
        path.write_bytes(data)
        with pytest.raises(OSError, match=rf"^Can't read {name}: it is damaged or truncated\.$"):
            read(path)


def test_truncation_ignored_by_decoders_is_detected(tmp_path, random_pixels):
    tiles = pillow_heif.from_bytes("RGB", (128, 128), random_pixels((128, 128, 3)).tobytes())
    tiles.save(tmp_path / "a.heic", tile_size=64)
    tifffile.imwrite(tmp_path / "a.tif", random_pixels((4, 4)), iccprofile=bytes(200))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["InterColorProfile"].overwrite(bytes(2000))  # Moves it to the end.
    for path in tmp_path.iterdir():
        assert read(path).pixels.size
        os.truncate(path, int(path.stat().st_size * 0.7))
        with pytest.raises(OSError, match="truncated"):
            read(path)


def test_non_image_paths_raise(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("<html>")
    (tmp_path / "folder.png").mkdir()
    causes = {"empty": "is empty", "text": "not an image", "folder": "is a directory"}
    for name, cause in causes.items():
        with pytest.raises(OSError, match=rf"{name}\.png: .*{cause}"):
            read(tmp_path / f"{name}.png")
    with pytest.raises(FileNotFoundError, match=r"absent\.png: no such file"):
        read(tmp_path / "absent.png")


def test_invalid_write_arguments_raise(tmp_path, noisy_ramp):
    (tmp_path / "folder.png").mkdir()
    with pytest.raises(OSError, match=r"folder\.png: it is a directory"):
        write(tmp_path / "folder.png", noisy_ramp)
    with pytest.raises(OSError, match=r"a\.png: there is no directory"):
        write(tmp_path / "absent" / "a.png", noisy_ramp)
    with pytest.raises(ValueError, match=r"a\.heic: the name must end in"):
        write(tmp_path / "a.heic", noisy_ramp)
    with pytest.raises(ValueError, match="quality must be"):
        write(tmp_path / "a.jpg", noisy_ramp, quality=0)


def test_write_without_permission_raises(tmp_path, noisy_ramp, monkeypatch):
    (tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root ignores file modes.
    with pytest.raises(PermissionError, match=r"Can't write a\.png: permission denied\."):
        write(tmp_path / "a.png", noisy_ramp)
    assert (tmp_path / "a.png").read_bytes() == b"old"


@pytest.mark.parametrize("name", FILE_NAMES)
def test_full_disk_preserves_existing_file(tmp_path, noisy_ramp, full_disk, name):
    write(tmp_path / name, noisy_ramp)
    old = (tmp_path / name).read_bytes()
    for size_limit in (100, len(old) - 10):
        with (
            full_disk(size_limit),
            pytest.raises(OSError, match=f"Can't write {name}: file too large"),
        ):
            write(tmp_path / name, noisy_ramp)
        assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]


def test_killed_write_preserves_existing_file(tmp_path):
    (tmp_path / "a.png").write_bytes(b"old")
    script = (
        "import os, sys; from srf_studio.files.atomic import write_atomically\n"
        "with write_atomically(sys.argv[1]) as part: part.write_bytes(b'half'); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "a.png"]).returncode == 9
    assert (tmp_path / "a.png").read_bytes() == b"old"
    assert [path.name for path in tmp_path.glob("[!.]*")] == ["a.png"]
    remove_stale_temporary_files(tmp_path)
    (temporary_path,) = tmp_path.glob(".*")  # A recent file may belong to a write in progress.
    os.utime(temporary_path, (0, 0))
    remove_stale_temporary_files(tmp_path)
    assert not temporary_path.exists()


@pytest.mark.skipif(os.name != "posix", reason="Needs modes and links.")
def test_overwrite_preserves_mode_and_follows_symlink(tmp_path, noisy_ramp):
    (tmp_path / "a.png").touch(0o600)
    (tmp_path / "link.png").symlink_to("a.png")
    write(tmp_path / "link.png", noisy_ramp)
    assert (tmp_path / "link.png").is_symlink()
    assert (tmp_path / "a.png").stat().st_mode & 0o777 == 0o600
    assert read(tmp_path / "a.png").size == (48, 64)


@pytest.mark.skipif(os.name != "posix", reason="Needs modes.")
@pytest.mark.parametrize("target_exists", [False, True])
@pytest.mark.parametrize("source_mode", [0o600, 0o400, 0o640])
def test_result_mode_is_no_more_open_than_source(tmp_path, noisy_ramp, source_mode, target_exists):
    write(tmp_path / "a.png", noisy_ramp)
    (tmp_path / "a.png").chmod(source_mode)
    if target_exists:
        (tmp_path / "b.tif").touch()
        (tmp_path / "b.tif").chmod(0o666)
    write(tmp_path / "b.tif", read(tmp_path / "a.png"))
    assert (tmp_path / "b.tif").stat().st_mode & 0o777 | source_mode == source_mode | 0o600


@pytest.mark.parametrize("failure_count", [3, 100])
def test_rename_is_retried_while_target_is_locked(tmp_path, noisy_ramp, monkeypatch, failure_count):
    delays, replace_path = [], Path.replace

    def replace_unless_locked(source, target):
        if len(delays) < failure_count:
            raise PermissionError(13, "Access is denied")
        replace_path(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr(time, "sleep", delays.append)
    if failure_count == 3:
        write(tmp_path / "a.png", noisy_ramp)
        assert read(tmp_path / "a.png").size == (48, 64)
    else:
        with pytest.raises(PermissionError, match=r"a\.png: access is denied"):
            write(tmp_path / "a.png", noisy_ramp)
        assert not list(tmp_path.iterdir())
