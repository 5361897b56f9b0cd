"""Files that a step reads, and values that belong to one image."""

import numpy as np

import srf_studio as srf


def test_window_follows_an_overwritten_psf_and_survives_a_corrupt_one(window_driver, tmp_path):
    path, window = tmp_path / "psf.tif", window_driver.window
    srf.write(path, np.float32([[0, 0, 0], [0, 1, 1], [0, 0, 0]]))
    window_driver.workspace.parameters.change_values("deconvolve", psf=path, iterations=3)
    window_driver.trigger_action("deconvolve")
    old_pixels = window_driver.pixels.copy()
    path.write_bytes(b"")
    window_driver.wait_until_ready(window.banner.isVisible)
    window_driver.wait_until_ready()
    assert window_driver.get_history_titles() == ["Deconvolve"]
    srf.write(path, np.float32([[0, 1, 0], [0, 1, 0], [0, 0, 0]]))
    window_driver.wait_until_ready(lambda: not np.array_equal(window_driver.pixels, old_pixels))


def test_infrared_channel_is_not_applied_to_the_next_image(window_driver, noisy_ramp, tmp_path):
    parameters = window_driver.workspace.parameters
    parameters.change_values("remove_defects", infrared=noisy_ramp, sensitivity=0.7)
    srf.write(tmp_path / "next.tif", noisy_ramp)
    window_driver.stub_file_dialog(tmp_path / "next.tif")
    window_driver.trigger_action("open")
    values = parameters.get_values("remove_defects")
    assert (values["infrared"], values["sensitivity"]) == (None, 0.7)
