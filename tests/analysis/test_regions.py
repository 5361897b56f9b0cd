import cv2
import numpy as np
import pytest
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from srf_studio.analysis.regions import PolygonRegion, read_rois
from srf_studio.core.arrays import Rect

BOUNDS = Rect(0, 0, 40, 50)
CENTER_Y, CENTER_X = np.mgrid[:40, :50] + 0.5


def test_rasterization_matches_point_in_polygon_test():
    generator = np.random.default_rng(0)
    for _ in range(5):
        vertices = generator.uniform(-10, 60, (7, 2)).astype(np.float32)
        expected = np.vectorize(
            lambda x, y, vertices=vertices: cv2.pointPolygonTest(vertices, (x, y), False) > 0
        )(CENTER_X, CENTER_Y)
        region, tile = PolygonRegion.from_outlines("a", vertices), Rect(7, 11, 30, 31)
        np.testing.assert_array_equal(region.rasterize_tile(BOUNDS), expected)
        np.testing.assert_array_equal(region.rasterize_tile(tile), expected[tile.slices])


def test_read_rois_converts_every_shape_with_an_area(tmp_path):
    box = {"left": 4, "top": 6, "right": 34, "bottom": 26}
    outer, inner = ([0, a, a, 1, b, a, 1, b, b, 1, a, b, 4] for a, b in ((2, 12), (5, 8)))
    path = np.array(outer + inner, np.float32)
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, name="box", **box),
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="oval", **box),
        ImagejRoi.frompoints([[0, 0], [20, 0], [0, 10]], name="Zelle ü"),
        ImagejRoi(
            roitype=ROI_TYPE.RECT, name="ring", multi_coordinates=path, shape_roi_size=len(path)
        ),
    ]
    roiwrite(tmp_path / "RoiSet.zip", rois)
    masks = {roi.name: roi.rasterize_tile(BOUNDS) for roi in read_rois(tmp_path / "RoiSet.zip")}
    x, y = (CENTER_X - 19) / 15, (CENTER_Y - 16) / 10
    np.testing.assert_array_equal(masks["box"], np.maximum(abs(x), abs(y)) < 1)
    np.testing.assert_array_equal(masks["oval"], np.hypot(x, y) < 1)
    np.testing.assert_array_equal(masks["Zelle ü"], CENTER_X + 2 * CENTER_Y < 20)
    assert masks["ring"].sum() == 10 * 10 - 3 * 3


def test_read_rois_rejects_lines_and_other_files(tmp_path):
    roiwrite(tmp_path / "a.roi", ImagejRoi(roitype=ROI_TYPE.LINE, name="bar", x2=9.0))
    with pytest.raises(OSError, match="the ROI bar is of type line"):
        read_rois(tmp_path / "a.roi")
    (tmp_path / "a.roi").write_text("text")
    with pytest.raises(OSError, match=r"a\.roi: it is not an ImageJ ROI file"):
        read_rois(tmp_path / "a.roi")
