"""Which Image an E2B template is, and what its annotation holds."""

import re

from pydantic import ConfigDict, Field, ValidationError

from boxwright.crds.box import DEFAULT_PRESET
from boxwright.crds.image import Image
from boxwright.gateway.boxes.service import digest
from boxwright.gateway.e2b.call import Json, Wire
from boxwright.gateway.e2b.notes import PREFIX
from boxwright.gateway.failures import is_name

PRESETS = {"base": DEFAULT_PRESET, "code-interpreter-v1": "code", "desktop": "desktop"}
DEFAULT_TAG = ":default"

_ANNOTATION = f"{PREFIX}template"


class TemplateNote(Wire):
    model_config = ConfigDict(extra="ignore")

    build: str  # The id that its client was given.
    user: str = Field(pattern=r"^[-.:\w]+$")
    resources: Json  # Of its sandboxes.

    def annotation(self) -> dict[str, str]:
        return {_ANNOTATION: self.model_dump_json()}


def note_of(image: Image | None) -> TemplateNote | None:
    try:
        return TemplateNote.model_validate_json(image.metadata.annotations.get(_ANNOTATION, "")) if image else None
    except ValidationError:
        return None


def image_name(template: str) -> str:
    """Each tag is an Image of its own. A name need not suit Kubernetes."""
    name = template.removesuffix(DEFAULT_TAG)
    if name in PRESETS or is_name(name):
        return PRESETS.get(name, name)
    return f"{re.sub('[^a-z0-9]+', '-', name.lower())[:40].strip('-') or 'template'}-{digest(name)[:8]}"
