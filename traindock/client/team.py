"""The server: its trainers, workers and tokens."""

from typing import cast

from traindock.client.base import Base
from traindock.connection import route
from traindock.types import Caller, Role, Token, Trainer, Worker


class Team(Base):
    def me(self) -> Caller:
        """Whose the token is, and what it may do."""
        return cast(Caller, self._call("GET", "/me"))

    def trainers(self) -> list[Trainer]:
        return list(self._pages("/trainers"))

    def workers(self) -> list[Worker]:
        return list(self._pages("/workers"))

    def drain_worker(self, name: str, *, preempt: bool = False) -> Worker:
        """It takes no more jobs. With `preempt`, those that it runs go back to the queue."""
        path = route("workers", name, "drain")
        return cast(Worker, self._call("POST", path, json={"preempt": preempt}))

    def resume_worker(self, name: str) -> Worker:
        return cast(Worker, self._call("POST", route("workers", name, "resume")))

    def tokens(self) -> list[Token]:
        return list(self._pages("/tokens"))

    def create_token(
        self,
        name: str,
        role: Role = "member",
        *,
        owner: str | None = None,
        max_priority: int | None = None,
        max_devices: int | None = None,
    ) -> Token:
        """The answer is the only place that holds the `token`."""
        limits = {"max_priority": max_priority, "max_devices": max_devices}
        body = {"name": name, "role": role, "owner": owner, **limits}
        return cast(Token, self._call("POST", "/tokens", json=body))

    def revoke_token(self, name: str) -> None:
        self._call("DELETE", route("tokens", name))
