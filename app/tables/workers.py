"""What workers say of themselves."""

from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Json, Table


class Worker(Table):
    __tablename__ = "workers"
    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    #: Where other workers reach it.
    address: Mapped[str]
    trainers: Mapped[list[Any]]
    #: Each device's name, type and state, and the machine's.
    devices: Mapped[list[Any]]
    load: Mapped[Json]
    #: It takes no jobs: at an admin's wish, or because it is about to exit.
    draining: Mapped[bool] = mapped_column(default=False)
    closing: Mapped[bool]
    alive_until: Mapped[float]
