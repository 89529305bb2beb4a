"""Tokens and webhooks."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, HttpUrl, UrlConstraints, model_validator

from app.schemas.catalogue import Name
from app.schemas.common import Answer, Time
from app.schemas.jobs import Priority
from app.tables import Role, Status
from trainers.strict import Line, StrictModel

#: The owner of all that the server's own token does.
ADMIN = "admin"


class TokenRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"name": "vision-ci", "role": "member", "max_devices": 4}]}
    )

    name: Name = Field(description="To list and revoke it by.")
    role: Role = Field("member", description="A viewer reads; a member also changes its own.")
    owner: Name | None = Field(None, description="Whose its jobs and uploads are; default `name`.")
    max_priority: Priority | None = Field(None, description="Default: 0, but any for an admin.")
    max_devices: int | None = Field(
        None, ge=1, le=10**6, description="Its jobs wait while its owner's use this many."
    )

    @model_validator(mode="after")
    def _check_owner(self) -> Self:
        if (self.owner or self.name) == ADMIN and self.role != "admin":
            raise ValueError(f"the owner {ADMIN!r} is for admins; give another name or owner")
        return self


class TokenView(Answer):
    name: str = Field(examples=["vision-ci"])
    role: Role
    owner: str
    max_priority: int | None
    max_devices: int | None
    created_at: Time


class NewToken(TokenView):
    token: str = Field(description="Shown this once. Only its hash is kept.")


class Identity(Answer):
    owner: str
    role: Role
    max_priority: int | None
    max_devices: int | None


class SignInRequest(StrictModel):
    code: Line = Field(description="What follows `#code=` in the link.")


class SignedIn(Answer):
    token: str


class WebhookRequest(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"url": "https://ci.example/hooks", "statuses": ["succeeded", "failed"]}]
        }
    )

    url: Annotated[HttpUrl, UrlConstraints(max_length=2000)] = Field(
        description="Where messages are POSTed."
    )
    statuses: list[Status] = Field([], max_length=20, description="What to tell of; default all.")


class WebhookView(Answer):
    id: str
    url: str
    statuses: list[Status]
    pending: int = Field(0, description="Messages that it has not accepted yet.")
    last_error: str | None = Field(description="Of the newest try, if that failed.")
    created_at: Time


class NewWebhook(WebhookView):
    secret: str = Field(description="Signs its messages. Shown this once.")
