"""Settings common to denoising and inpainting."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, InstanceOf, PlainSerializer

from srf_studio.core.parameters import Hints, Parameters
from srf_studio.fields.model_file import ModelFile

Quality = Literal["fast", "best"]
_ModelObject = Annotated[InstanceOf[ModelFile], PlainSerializer(str, when_used="json")]
ADVANCED = Hints(advanced=True)
_METHOD_SPECIFIC_FIELDS = ("model", "rho", "iterations", "cluster", "alpha")
ST_UPDATE_TITLE = "Update the structure tensor"
ST_UPDATE_DESCRIPTION = "Recompute edge directions from the current estimate, not only the input."


class FieldSettings(Parameters):
    """`None` selects the method's default."""

    method: str
    model: Annotated[Path | _ModelObject | None, Hints(advanced=True, none_label="Bundled")] = (
        Field(default=None, title="Model", description="A model file that you trained.")
    )
    quality: Quality = Field(
        default="fast",
        title="Quality",
        description="Best uses the larger network or more iterations, and is several times slower.",
    )
    st_update: Annotated[bool, ADVANCED] = Field(
        default=False, title=ST_UPDATE_TITLE, description=ST_UPDATE_DESCRIPTION
    )
    rho: Annotated[float | None, Hints(advanced=True, unit="px")] = Field(
        default=None,
        ge=0.1,
        le=32,
        title="Tensor window ρ",
        description="The radius in pixels over which edge directions are averaged.",
    )
    iterations: Annotated[int | None, ADVANCED] = Field(
        default=None, ge=1, le=10_000, title="Iterations", description="Stop after this iteration."
    )
    cluster: Annotated[int | None, ADVANCED] = Field(
        default=None, ge=0, title="Scene cluster", description="Force one scene cluster."
    )
    seed: Annotated[int, ADVANCED] = Field(
        default=0, ge=0, title="Seed", description="The random seed for sampling and texture."
    )

    def with_method(self, method: str) -> Self:
        """Return these settings for `method`, resetting method-specific fields if it differs."""
        if method == self.method:
            return self
        unset = {name: None for name in _METHOD_SPECIFIC_FIELDS if hasattr(self, name)}
        return self.with_changes(method=method, **unset)
