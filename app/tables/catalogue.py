"""What users name and jobs use: datasets and models."""

from typing import Literal

from sqlalchemy import BigInteger, false
from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Json, Table


class Dataset(Table):
    __tablename__ = "datasets"
    name: Mapped[str] = mapped_column(primary_key=True)
    #: An input came with POST /predict. It is not listed, and goes with its job.
    source: Mapped[Literal["path", "sample", "upload", "input"]]
    #: A folder of the user's, or a key in the storage.
    path: Mapped[str | None]
    key: Mapped[str | None]
    #: Or the plugin's trainer whose sample it is, which each worker generates for itself.
    trainer: Mapped[str | None]
    #: Members' jobs may use the folder even if links lead out of it.
    follow_links: Mapped[bool] = mapped_column(default=False, server_default=false())
    owner: Mapped[str]
    created_at: Mapped[float]


class Model(Table):
    __tablename__ = "models"
    name: Mapped[str] = mapped_column(primary_key=True)
    source: Mapped[Literal["job", "upload"]]
    #: Its folder in the storage, and the file or folder in that which is the model.
    key: Mapped[str]
    path: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    trainer: Mapped[str | None]
    #: Published files, whose config holds only what they imply.
    imported: Mapped[bool]
    config: Mapped[Json | None]
    job: Mapped[str | None]
    step: Mapped[int | None]
    dataset: Mapped[str | None]
    fingerprint: Mapped[Json | None]
    versions: Mapped[Json | None]
    scores: Mapped[Json | None]
    owner: Mapped[str]
    created_at: Mapped[float]
