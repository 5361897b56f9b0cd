"""The input frame and the settings that the model views operate on."""

from collections.abc import Callable

from srf_studio.core.picture import Frame, Picture
from srf_studio.gui.canvas.pyramid import Pyramid
from srf_studio.gui.canvas.warping import has_same_geometry, warp_pyramid
from srf_studio.gui.workspace import Workspace
from srf_studio.restore.settings import DenoiseSettings


def extract_frame(picture: Picture, frame: Frame) -> Picture:
    return Picture(picture.get_frame(frame), "YXS", picture.samples, picture.metadata)


def create_input_reader(workspace: Workspace, index: int) -> Callable[[], Picture]:
    """Return a function that reads the displayed frame of step `index`'s input, in a worker.

    The frame is in the geometry of the canvas, and is not modified later.
    """
    document, frame, spec = workspace.image.document, workspace.image.frame, workspace.display.spec
    assert document is not None
    assert spec is not None
    input_spec = document.get_input_spec(index)

    def read_input() -> Picture:
        picture = extract_frame(document.get_input(min(index, len(document.nodes))), frame)
        if has_same_geometry(input_spec, spec):
            return picture
        pyramid = warp_pyramid(Pyramid(picture.pixels), input_spec, spec)
        return picture.with_pixels(pyramid.read_region(spec.bounds))

    return read_input


def get_denoising_input(workspace: Workspace) -> tuple[Callable[[], Picture], DenoiseSettings]:
    """Return a reader of the denoising step's input, and the settings for that single frame."""
    picture, settings = workspace.image.picture, workspace.parameters.denoise
    assert picture is not None
    read_input = create_input_reader(workspace, workspace.steps.get_input_index("denoise"))
    # A noise profile that covers all channels of a stack does not apply to a single frame.
    return read_input, settings.with_changes(noise=None) if "C" in picture.axes else settings
