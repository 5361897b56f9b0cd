"""Base classes for SRF Studio's versioned, validated JSON documents."""

import json
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from srf_studio.files.errors import UnusableFileError


class StrictModel(BaseModel):
    """A frozen model that rejects unknown fields, so a misspelled setting is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", ser_json_bytes="base64", val_json_bytes="base64"
    )


class _VersionHeader(BaseModel):
    version: PositiveInt


class VersionedModel(StrictModel):
    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1

    @classmethod
    def migrate_content(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """Convert the JSON `content` of `version` to `version + 1`. By default it is unchanged."""
        return content

    def to_bytes(self) -> bytes:
        content = self.model_dump(
            mode="json", exclude_none=True, fallback=_to_python_scalar, warnings=False
        )
        header = {"format": f"srf-studio {self.KIND}", "version": self.VERSION}
        return (json.dumps(header | content, indent=1) + "\n").encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if not data:
            raise UnusableFileError("it is empty")
        try:
            content = json.loads(data)
        except json.JSONDecodeError as error:
            raise UnusableFileError(f"it is not valid JSON at line {error.lineno}") from error
        except UnicodeDecodeError as error:
            raise UnusableFileError("it is not UTF-8 text") from error
        if not isinstance(content, dict) or content.pop("format", "") != f"srf-studio {cls.KIND}":
            raise UnusableFileError(f"it is not an SRF Studio {cls.KIND}")
        try:
            version = _VersionHeader.model_validate(content).version
            if version > cls.VERSION:
                raise UnusableFileError("it needs a newer SRF Studio")
            del content["version"]
            for old_version in range(version, cls.VERSION):
                content = cls.migrate_content(content, old_version)
            return cls.model_validate_json(json.dumps(content))
        except ValidationError as error:
            raise UnusableFileError(_format_validation_error(error)) from error


def _to_python_scalar(scalar: Any) -> object:
    """Convert a NumPy scalar, which settings may contain, to a Python scalar."""
    return scalar.item()


def _format_validation_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    field_path = ".".join(map(str, first_error["loc"]))
    if first_error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{field_path} is not a known setting"
    if first_error["type"] == "value_error":
        return first_error["msg"].removeprefix("Value error, ").rstrip(".")
    return f"{field_path} is wrong ({first_error['msg'].lower()})"
