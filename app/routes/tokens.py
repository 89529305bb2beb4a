"""Tokens for the people and programs of a team."""

from fastapi import APIRouter, Depends

from app.routes.state import Server, require_admin
from app.schemas.access import NewToken, TokenRequest, TokenView
from app.schemas.catalogue import Name
from app.schemas.common import Page
from app.services import access, named
from app.tables import Token

router = APIRouter(prefix="/tokens", tags=["tokens"], dependencies=[Depends(require_admin)])


@router.post("", status_code=201)
def create_token(server: Server, request: TokenRequest) -> NewToken:
    """The answer is the only place that shows the token."""
    return access.create_token(server.backend, request)


@router.get("")
def list_tokens(server: Server) -> Page[TokenView]:
    """By name."""
    with server.database.read() as session:
        return Page(items=list(map(TokenView.model_validate, named.list_named(session, Token))))


@router.delete("/{name}", status_code=204)
def revoke_token(server: Server, name: Name) -> None:
    """It and its links stop working at once, and their streams close. Its jobs go on."""
    with server.database.write() as session:
        session.delete(named.get_named(session, Token, name, lock=True))
