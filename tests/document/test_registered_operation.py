import numpy as np
import pytest

from srf_studio import Picture
from srf_studio.core.parameters import ArrayParameter, Parameters
from srf_studio.document.document import Document
from srf_studio.document.project import open_project, save_project
from srf_studio.operations import register_operation, unregister_operation
from srf_studio.operations.operation import Operation
from srf_studio.pipeline.node import create_node
from srf_studio.restore.progress import run_to_completion


class OffsetParameters(Parameters):
    offsets: ArrayParameter


def render_offset(request, parameters):
    return request.process_tiles(lambda *tile: request.read_pixels(*tile) + parameters.offsets)


def test_registered_operation_is_editable_after_a_project_round_trip(tmp_path):
    document, path = Document(Picture.from_image(np.ones((1, 1, 3), "u1"))), tmp_path / "a.project"
    register_operation("offset", "add", Operation("Offset", OffsetParameters, render_offset))
    try:
        document.append_node(create_node("offset", {"offsets": [2, 4, 6]}))
        run_to_completion(document.render_picture())
        save_project(document, path)
        reopened = open_project(path)
        assert reopened.picture.pixels.ravel().tolist() == [3, 5, 7]
        reopened.update_node(reopened.nodes[0].id, opacity=0.5)
        run_to_completion(reopened.render_picture())
        assert reopened.picture.pixels.ravel().tolist() == [2, 3, 4]
    finally:
        unregister_operation("offset")
    with pytest.raises(OSError, match="no operation 'offset'"):
        open_project(path)
