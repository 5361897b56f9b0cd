"""Open a file as a document, and save a document's image."""

from collections.abc import Sequence
from pathlib import Path

from srf_studio.core.errors import InvalidInputError
from srf_studio.core.picture import Frame
from srf_studio.document.document import Document
from srf_studio.document.project import is_project_path, open_project
from srf_studio.files.atomic import remove_stale_temporary_files
from srf_studio.files.errors import PathLike
from srf_studio.files.formats import EncodingOptions
from srf_studio.files.reading import read
from srf_studio.files.writing import write
from srf_studio.pipeline.export import ExportOptions, convert_for_export, select_develop_color_space
from srf_studio.pipeline.node import Node, create_node
from srf_studio.pipeline.render import render_other_images, render_pipeline
from srf_studio.restore.progress import run_to_completion


def open_document(path: PathLike) -> Document:
    """Open a project file or an image file; see `open_image` for a RAW file."""
    file = Path(path)
    return open_project(file) if is_project_path(file) else open_image(file)


def open_image(path: Path, nodes: Sequence[Node] | None = None) -> Document:
    """Open an image with the initial steps `nodes`; by default, `develop` for a RAW file.

    The steps are an undone entry of the history, so the image can be displayed before they are
    rendered. Redoing that entry leaves the document unmodified.
    """
    picture = read(path)
    document = Document(picture, path)
    if nodes is None:
        nodes = [create_node("develop")] if picture.metadata.raw else []
    if nodes:
        try:
            document.set_nodes(nodes[0].title if len(nodes) == 1 else "Stored Steps", nodes)
        except InvalidInputError as error:
            return Document(picture.with_note(f"The stored steps don't fit: {error}"), path)
        document.has_initial_steps = True
        document.mark_saved(document.state)
        document.seek_history(0)
    return document


def save_picture(
    document: Document,
    path: PathLike,
    *,
    frame: Frame | None = None,
    encoding: EncodingOptions | None = None,
    strip_location: bool = False,
    options: ExportOptions | None = None,
) -> None:
    """Save the pipeline's output, with the nodes' settings in the metadata.

    It converts what the format can't hold, so list the conversions first. The document stays
    modified if the file lacks something: a selection that no node uses, frames, or resolution. So
    does a project, whose own file lacks the edits.
    """
    remove_stale_temporary_files(Path(path).parent)
    options = options or ExportOptions()
    with document.take_snapshot() as (picture, state):
        if (nodes := select_develop_color_space(document.nodes, options)) != document.nodes:
            picture = run_to_completion(render_pipeline(document.original, nodes))
        is_complete = not document.has_selection and (frame is None or not picture.stack_shape)
        if frame is None:
            picture = run_to_completion(render_other_images(picture, nodes))
        write(
            path,
            convert_for_export(picture if frame is None else picture.only(frame), options),
            **(encoding or EncodingOptions())._asdict(),
            strip_location=strip_location,
            warn=False,
        )
    if is_complete and options.max_size is None and not is_project_path(document.path):
        document.mark_saved(state)
