"""The pipeline and the output options that a batch applies to an image."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from srf_studio.batch.origins import hash_options
from srf_studio.files.formats import EncodingOptions
from srf_studio.pipeline.export import ExportOptions, select_develop_color_space
from srf_studio.pipeline.node import Node
from srf_studio.restore.settings import DenoiseSettings


@dataclass(frozen=True, eq=False)
class Recipe:
    """What a batch does to an image. It can be pickled and sent to a remote worker.

    Parameters
    ----------
    settings : DenoiseSettings or sequence of Node
        The settings of one denoising step, or a pipeline such as `Preset.nodes`.
    dtype : str, optional
        The result's dtype. Defaults to the source's.
    encoding : EncodingOptions, optional
        The quality and chroma subsampling of lossy formats.
    strip_location : bool, default False
        Whether to remove location metadata.
    save_mask : bool, default False
        Whether to save the mask of a `remove_defects` step next to the result.
    export : ExportOptions, optional
        The size, bit depth, color space, compression and metadata of the output file.
    """

    settings: DenoiseSettings | Sequence[Node]
    _: KW_ONLY
    dtype: str | None = None
    encoding: EncodingOptions = field(default_factory=EncodingOptions)
    strip_location: bool = False
    save_mask: bool = False
    export: ExportOptions = field(default_factory=ExportOptions)

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The enabled steps."""
        if isinstance(self.settings, DenoiseSettings):
            return (Node("denoise", self.settings),)
        return select_develop_color_space([n for n in self.settings if n.enabled], self.export)

    @cached_property
    def digest(self) -> str:
        """A digest of everything that determines the output files, other than the source."""
        steps = [
            (
                node.operation,
                node.parameters,
                node.mask,
                node.frame_masks,
                node.frames,
                node.opacity,
            )
            for node in self.nodes
        ]
        options = [self.dtype, self.encoding, self.strip_location, self.save_mask, self.export]
        return hash_options([steps, *options])
