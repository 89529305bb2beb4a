"""What workers say of themselves."""

from typing import Any

from sqlalchemy import Text, false
from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Json, Table


class Worker(Table):
    __tablename__ = "workers"
    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    #: Where other workers reach it.
    address: Mapped[str]
    trainers: Mapped[list[Any]]
    #: Each one's source, trainers (their names), version, since and error.
    plugins: Mapped[list[Any]] = mapped_column(default=list, server_default="[]")
    #: It has the libraries for export jobs.
    onnx: Mapped[bool] = mapped_column(default=False, server_default=false())
    #: Each device's name, type and state, and the machine's.
    devices: Mapped[list[Any]]
    load: Mapped[Json]
    #: It takes no jobs: at an admin's wish, or because it is about to exit.
    draining: Mapped[bool] = mapped_column(default=False)
    closing: Mapped[bool]
    alive_until: Mapped[float]


class Plugin(Table):
    """A version of a plugin's trainer that a worker has loaded. It outlives the plugin."""

    __tablename__ = "plugins"
    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    #: JSON, with a `format`.
    publication: Mapped[str] = mapped_column(Text)
    #: When a worker first had it.
    since: Mapped[float]
