"""Signed, expiring permission to read one job, for clients that cannot send a header."""

import hmac
import time


def sign_link(secret: str, job_id: str, expires_at: int) -> str:
    signature = hmac.new(secret.encode(), f"link {job_id} {expires_at}".encode(), "sha256")
    return f"{expires_at}.{signature.hexdigest()}"


def link_is_valid(secret: str, job_id: str, link: str) -> bool:
    expires_at = link.partition(".")[0]
    if not (expires_at.isdecimal() and len(expires_at) < 20) or int(expires_at) < time.time():
        return False
    return hmac.compare_digest(link.encode(), sign_link(secret, job_id, int(expires_at)).encode())
