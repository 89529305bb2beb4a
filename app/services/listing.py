"""The job list. A page starts after the last job of the one before, so all cost the same."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter
from pydantic_core import to_json
from sqlalchemy import ColumnElement, FunctionElement, Select, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import Session, selectinload
from sqlalchemy.sql.compiler import SQLCompiler

from app.errors import Invalid
from app.schemas.common import Page
from app.schemas.jobs import JobView, Label, Priority
from app.services.jobs import view_jobs
from app.tables import Job, Listing, Status
from app.tables.listings import as_lines, fold
from trainers.config import Kind
from trainers.strict import Line

Sort = Literal[
    "created",
    "-created",
    "name",
    "-name",
    "status",
    "-status",
    "priority",
    "-priority",
    "best",
    "-best",
]
Number = Annotated[int, Field(ge=0, lt=2**31)]
#: Each order's column, and what a cursor may hold of it.
ORDERS: dict[str, tuple[Any, Any]] = {
    "created": (Listing.number, Number),
    "name": (Listing.name, Line | None),
    "status": (Listing.status, Status),
    "priority": (Listing.priority, Priority),
    "best": (Listing.goodness, float | None),
}


class JobFilter(BaseModel):
    status: list[Status] = Field([], description="Any of these.")
    kind: list[Kind] = Field([], description="Any of these.")
    trainer: Label | None = Field(None, description="Only this trainer's.")
    tag: list[Label] = Field([], max_length=50, description="All of these.")
    owner: Label | None = Field(None, description="Only this owner's.")
    q: Label | None = Field(None, description="Part of the id, name or dataset, in any case.")
    sort: Sort = Field("-created", description="A minus puts the greatest, or the best, first.")
    cursor: str | None = Field(None, description="An earlier answer's `next`.")
    limit: int = Field(50, ge=1, le=1000, description="The most on one page.")


class Place(FunctionElement[int]):
    """Where one text holds another, or 0. Not LIKE, which on SQLite ignores case."""

    inherit_cache = True


@compiles(Place)
def _write_place(place: Place, compiler: SQLCompiler, **options: Any) -> str:
    name = "instr" if compiler.dialect.name == "sqlite" else "strpos"
    return f"{name}({compiler.process(place.clauses, **options)})"


def list_jobs(session: Session, wanted: JobFilter) -> Page[JobView]:
    rows = session.execute(ordered(wanted).limit(wanted.limit + 1)).all()
    page = rows[: wanted.limit]
    whole = select(Job).options(*map(selectinload, (Job.attempts, Job.tag_rows, Job.needs)))
    numbers = [number for _, number in page]
    jobs = {job.number: job for job in session.scalars(whole.where(Job.number.in_(numbers)))}
    return Page(
        items=view_jobs(session, [jobs[number] for number in numbers]),
        next=cursor_after(*page[-1]) if len(rows) > len(page) else None,
    )


def cursor_after(key: object, number: int) -> str:
    return to_json([key, number]).hex()


def ordered(wanted: JobFilter) -> Select[Any, int]:
    """Each job's key and number. Jobs without a key come last, and of equals the newest first."""
    key, key_type = ORDERS[wanted.sort.removeprefix("-")]
    falling = wanted.sort.startswith("-")
    query = select(key, Listing.number).where(*_conditions(wanted))
    order = key.desc() if falling else key.asc()
    if wanted.cursor:
        last_key, last_number = _read_cursor(wanted.cursor, key_type)
        older = Listing.number < last_number
        if last_key is None:
            query = query.where(key.is_(None), older)
        else:
            beyond = key < last_key if falling else key > last_key
            if key is not Listing.number:
                beyond |= (key == last_key) & older | key.is_(None)
            query = query.where(beyond)
    if key is Listing.number:
        return query.order_by(order)
    return query.order_by(order.nulls_last(), Listing.number.desc())


def _read_cursor(cursor: str, key_type: Any) -> tuple[Any, int]:
    shape = TypeAdapter(tuple[key_type, Number], config=ConfigDict(allow_inf_nan=False))
    try:
        return shape.validate_json(bytes.fromhex(cursor))
    except ValueError:
        raise Invalid({"cursor": "give the `next` of an answer with the same sort"}) from None


def _conditions(wanted: JobFilter) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if wanted.status:
        conditions.append(Listing.status.in_(set(wanted.status)))
    if wanted.kind:
        conditions.append(Listing.kind.in_(set(wanted.kind)))
    if wanted.trainer:
        conditions.append(Listing.trainer == wanted.trainer)
    if wanted.owner:
        conditions.append(Listing.owner == wanted.owner)
    if wanted.q:
        conditions.append(Place(Listing.words, fold(wanted.q)) > 0)
    return conditions + [Place(Listing.tags, as_lines(tag)) > 0 for tag in wanted.tag]
