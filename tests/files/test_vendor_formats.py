"""CZI, ND2 and LIF files are read with their positions and calibration."""

import numpy as np
import pytest

from srf_studio.batch.plan import plan
from srf_studio.core import scratch
from srf_studio.files import formats
from srf_studio.files.channels import list_channels
from srf_studio.files.reading import read
from srf_studio.files.writing import write
from tests.files.vendor_files import ENCODERS, PIXELS, encode_czi, encode_lif


@pytest.mark.parametrize("name", ENCODERS)
def test_positions_and_calibration_survive_default_output(tmp_path, name):
    (tmp_path / name).write_bytes(ENCODERS[name]())
    (task,) = plan([tmp_path], "denoise")
    assert task.target.name.endswith("-denoised.ome.tif")
    assert write(task.target, read(task.source)) == []
    for picture in map(read, task):
        assert picture.axes == "PTCYX"
        np.testing.assert_array_equal(picture.pixels, PIXELS)
        channels = [channel[:2] for channel in list_channels(picture)]
        assert channels == [("DAPI", "#0000ff"), ("GFP", "#00ff00")]
        metadata = picture.metadata
        assert metadata.calibrated_pixel_size == pytest.approx((0.25, 0.25))
        assert metadata.significant_bits == 12
        assert metadata.acquisition.position_names == ("A1", "B2")
        assert metadata.acquisition.frame_interval == 2.5
        assert metadata.acquisition.frame_times == (0, 2.5 if "lif" in name else 2, 5)


@pytest.mark.parametrize("name", ["plain.czi", "nikon.nd2", "leica.lif"])
def test_truncated_file_is_refused(tmp_path, name):
    data = ENCODERS[name]()
    (tmp_path / name).write_bytes(data[: len(data) * 9 // 10 if "lif" in name else len(data) // 2])
    with pytest.raises(OSError, match=f"{name}: it is .*truncated"):
        read(tmp_path / name)


def test_czi_color_is_rgb(tmp_path):
    bgr = np.arange(4 * 5 * 3, dtype=np.uint8).reshape(4, 5, 3)
    (tmp_path / "a.czi").write_bytes(encode_czi([({"X": 0, "Y": 0, "C": 0}, bgr)]))
    np.testing.assert_array_equal(read(tmp_path / "a.czi").pixels, bgr[..., ::-1])


@pytest.mark.parametrize("output_name", ["b.ome.tif", "b.zarr"])
@pytest.mark.parametrize("height", [4, 6])
def test_images_with_another_pixel_size_keep_it(tmp_path, output_name, height):
    images = {"A1": PIXELS[0], "zoom": PIXELS[1, ..., :height, :].copy()}
    (tmp_path / "leica.lif").write_bytes(encode_lif(images, (0.25, 0.1)))
    write(tmp_path / output_name, read(tmp_path / "leica.lif"))
    (page,) = read(tmp_path / output_name).other_pages
    np.testing.assert_array_equal(page.pixels, images["zoom"])
    assert page.metadata.is_independent
    assert page.metadata.calibrated_pixel_size == pytest.approx((0.1, 0.1))


@pytest.mark.parametrize("name", ["plain.czi", "nikon.nd2", "leica.lif"])
def test_pixel_limit_applies_to_a_plane_of_a_large_stack(tmp_path, monkeypatch, name):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(scratch, "MAX_IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(formats, "MAX_PIXELS", 100)
    (tmp_path / name).write_bytes(ENCODERS[name]())
    write(tmp_path / "a.zarr", read(tmp_path / name))
    for path in (tmp_path / name, tmp_path / "a.zarr"):
        pixels = read(path).pixels
        assert scratch.is_file_backed(pixels)
        np.testing.assert_array_equal(pixels, PIXELS)
    monkeypatch.setattr(formats, "MAX_PIXELS", 40)
    with pytest.raises(OSError, match="limit"):
        read(tmp_path / name)
