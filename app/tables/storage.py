"""What keeps the database and the storage in step."""

from sqlalchemy.orm import Mapped, mapped_column

from app.tables.base import Table


class Installation(Table):
    """One row, whose id the storage holds too: the two belong together."""

    __tablename__ = "installation"
    id: Mapped[str] = mapped_column(primary_key=True)


class Chore(Table):
    """A folder of the storage that may hold files which no row names any more."""

    __tablename__ = "chores"
    # Without it SQLite reuses ids, and finishing one chore twice would drop another.
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    folder: Mapped[str]
    due_at: Mapped[float]
