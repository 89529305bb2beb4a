"""Signed, expiring permission to read one job, for clients that cannot send a header."""

import hmac
import time
from contextlib import suppress

from sqlalchemy.orm import Session

from app.errors import Problem
from app.tables import Token


def sign_link(secret: str, job_id: str, expires_at: int, token: Token | None) -> str:
    """A link that a named token asked for names it, and ends when it is revoked."""
    key, suffix = (
        (secret + token.digest, f".{token.name.encode().hex()}") if token else (secret, "")
    )
    signature = hmac.new(key.encode(), f"link {job_id} {expires_at}".encode(), "sha256")
    return f"{expires_at}.{signature.hexdigest()}{suffix}"


def check_link(session: Session, secret: str, job_id: str, link: str) -> Token | None:
    """Returns the named token that asked for it, if one did."""
    with suppress(ValueError):
        expiry, _signature, *named = link.split(".")
        expires_at, name = int(expiry), bytes.fromhex("".join(named)).decode()
        token = session.get(Token, name) if name.isprintable() and name else None
        wanted = sign_link(secret, job_id, expires_at, token)
        if expires_at >= time.time() and hmac.compare_digest(link.encode(), wanted.encode()):
            return token
    raise Problem(401, "bad_link", "the link has expired or is not for this job; get a new one")
