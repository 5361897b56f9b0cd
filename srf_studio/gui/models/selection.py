"""The mapping between model kinds and restoration methods."""

from srf_studio.fields.model_file import SUFFIX
from srf_studio.restore.methods import METHODS, Operation

MODEL_FILTER = f"SRF Studio models (*{SUFFIX})"
OPERATIONS_BY_MODEL_KIND = {
    "defects": ("remove_defects",),
    "detail": ("sharpen", "upscale"),
    "raw": ("develop",),
}
"""The operations that have a `model` parameter, but no choice of method."""


def get_model_kind(method: str, operation: Operation) -> str | None:
    """Return the model kind that `method` uses, or None if it has no trained model."""
    if operation == "inpaint" and method in ("auto", "adaptive"):
        return "adaptive-inpaint"
    return None if method == "patch" else method


def find_method_for_kind(kind: str, preferred_operation: Operation) -> tuple[Operation, str] | None:
    """Return an (operation, method) pair that accepts a model of `kind`, or None."""
    candidates = [
        (operation, method.name)
        for method in METHODS
        for operation in method.operations
        if "model" in method.options and get_model_kind(method.name, operation) == kind
    ]
    return min(candidates, key=lambda candidate: candidate[0] != preferred_operation, default=None)
