"""Signed, expiring permission to read one job, for clients that cannot send a header."""

import hmac
import time

from sqlalchemy.orm import Session

from app.tables import Token


def sign_link(secret: str, job_id: str, expires_at: int, token: Token | None) -> str:
    """A link that a named token asked for names it, and ends when it is revoked."""
    key, suffix = (
        (secret + token.digest, f".{token.name.encode().hex()}") if token else (secret, "")
    )
    signature = hmac.new(key.encode(), f"link {job_id} {expires_at}".encode(), "sha256")
    return f"{expires_at}.{signature.hexdigest()}{suffix}"


def link_is_valid(session: Session, secret: str, job_id: str, link: str) -> bool:
    try:
        expiry, _signature, *named = link.split(".")
        expires_at, name = int(expiry), bytes.fromhex("".join(named)).decode()
    except ValueError:
        return False
    token = session.get(Token, name) if name.isprintable() and name else None
    wanted = sign_link(secret, job_id, expires_at, token)
    return expires_at >= time.time() and hmac.compare_digest(link.encode(), wanted.encode())
