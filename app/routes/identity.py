"""Signing in, and who one is."""

from fastapi import APIRouter

from app.errors import Problem
from app.routes.state import Server, Viewer
from app.schemas.access import Identity, SignedIn, SignInRequest

router = APIRouter(tags=["tokens"])


@router.get("/me")
async def read_identity(caller: Viewer) -> Identity:
    """What the request's token may do."""
    return Identity.model_validate(caller)


@router.post("/sign-in")
async def sign_in(server: Server, request: SignInRequest) -> SignedIn:
    """Trade the code in the link that `traindock serve` prints for the admin token, once."""
    if not server.sign_in_code.redeem(request.code):
        raise Problem(
            401, "bad_code", "this link is used up or too old; `traindock token` prints a token"
        )
    return SignedIn(token=server.admin_token)
