"""Who is asking, and what they may do."""

import hashlib
import hmac
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from app.backend import Backend
from app.errors import Forbidden
from app.schemas.access import ADMIN, NewToken, TokenRequest
from app.services import named
from app.tables import Dataset, Job, Model, Role, Sweep, Token

SIGN_IN_SECONDS = 3600
TOKEN = select(Token).where(Token.digest == bindparam("digest"))


@dataclass(frozen=True)
class Caller:
    owner: str
    role: Role
    #: None for the server's own token.
    token: Token | None = None

    @property
    def is_admin(self) -> bool:
        return self.role == "admin"

    @property
    def max_devices(self) -> int | None:
        return self.token.max_devices if self.token else None

    @property
    def max_priority(self) -> int | None:
        return self.token.max_priority if self.token else None

    def require_admin(self, to: str) -> None:
        if not self.is_admin:
            raise Forbidden(f"only an admin can {to}")

    def require_own(self, row: Job | Dataset | Model | Sweep) -> None:
        if not self.is_admin and row.owner != self.owner:
            raise Forbidden(f"this {type(row).__name__.lower()} is {row.owner}'s, not yours")

    def require_priority(self, priority: int) -> None:
        most = self.max_priority
        if most is not None and priority > most:
            raise Forbidden(f"this token's highest priority is {most}, not {priority}")


SERVERS_OWN = Caller(ADMIN, "admin")


class SignInCode:
    """Printed in a link, where a token must not be: so it works once, and not for long."""

    def __init__(self) -> None:
        self.code = secrets.token_urlsafe(24)
        self._until = time.time() + SIGN_IN_SECONDS

    def redeem(self, given: str) -> bool:
        if not hmac.compare_digest(given.encode(), self.code.encode()) or time.time() > self._until:
            return False
        self._until = 0
        return True


def _digest(secret: str) -> str:
    """Tokens are 256 random bits, so a quick hash is as good as a slow one."""
    return hashlib.sha256(secret.encode()).hexdigest()


def find_caller(session: Session, secret: str) -> Caller | None:
    token = session.scalar(TOKEN, {"digest": _digest(secret)})
    return Caller(token.owner, token.role, token) if token else None


def create_token(backend: Backend, request: TokenRequest) -> NewToken:
    secret = f"td_{secrets.token_urlsafe(32)}"
    token = Token(**request.model_dump(), digest=_digest(secret))
    token.owner = request.owner or request.name
    if request.max_priority is None and request.role != "admin":
        token.max_priority = 0
    return NewToken.model_validate(vars(named.register(backend, token)) | {"token": secret})
