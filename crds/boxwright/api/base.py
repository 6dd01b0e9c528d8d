"""What all bodies and queries are made of."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from boxwright.api import limits


class Input(BaseModel):
    """A request's body or query. An unknown field is refused, since ignoring an option could be unsafe."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )


class Output(BaseModel):
    """Part of an answer. Unknown fields are ignored, so that a client can be older than its gateway."""

    model_config = ConfigDict(defer_build=True)


Seconds = Annotated[float, Field(ge=0, le=limits.WAIT_SECONDS)]
GuestPath = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]


class Wait(Input):
    wait: Seconds = Field(300, description="Seconds to wait for the outcome. With 0, the answer comes at once.")


class Page(Input):
    page_size: int = Field(100, ge=1, le=limits.PAGE_SIZE, alias="pageSize")
    page_token: str | None = Field(None, alias="pageToken", description="The last page's `next_page_token`.")
