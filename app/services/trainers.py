"""The trainers that this server offers: the built-in ones, and those that workers publish."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.database import now
from app.errors import Invalid, NotFound
from app.schemas.catalogue import TrainerView
from app.tables import Plugin, Worker
from trainers.descriptor import Descriptor
from trainers.publication import published_descriptor
from trainers.registry import TRAINERS
from trainers.strict import suggest

#: Long enough for the worker that published a version to have announced it.
UNUSED_SECONDS = 24 * 3600


def publish(session: Session, publications: Sequence[str]) -> float:
    """Returns since when this version of a plugin is known."""
    times = []
    for text in publications:
        descriptor = published_descriptor(text)
        key = {"name": descriptor.name, "version": descriptor.version}
        row = session.get(Plugin, key) or Plugin(**key, since=now(session))
        row.publication = text
        session.add(row)
        times.append(row.since)
        _prune(session, row)
    return max(times)


def _prune(session: Session, current: Plugin) -> None:
    """Drop the trainer's earlier versions that no worker has."""
    held = {each["version"] for has in session.scalars(select(Worker.plugins)) for each in has}
    session.execute(
        delete(Plugin)
        .where(Plugin.name == current.name, Plugin.since < now(session) - UNUSED_SECONDS)
        .where(Plugin.version.not_in(held - {None} | {current.version}))
    )


def _offered(session: Session) -> dict[str, str]:
    """Each plugin's version: the newest among workers that take jobs, else among all known."""
    taking = (Worker.alive_until > now(session)) & ~Worker.draining & ~Worker.closing
    held = [
        (takes_jobs, plugin["since"], name, plugin["version"])
        for plugins, takes_jobs in session.execute(select(Worker.plugins, taking))
        for plugin in plugins
        for name in plugin["trainers"]
    ]
    return {name: version for *_, name, version in sorted(held)}


def find_descriptor(session: Session, name: str) -> Descriptor | None:
    """Also of a plugin that no worker has any more, since its jobs and models remain."""
    return TRAINERS.get(name) or _published(session, name, _offered(session).get(name, ""))


def _published(session: Session, name: str, version: str) -> Descriptor | None:
    order = (Plugin.version == version).desc(), Plugin.since.desc()
    text = session.scalar(
        select(Plugin.publication).where(Plugin.name == name).order_by(*order).limit(1)
    )
    return published_descriptor(text) if text else None


def _on_offer(session: Session, name: str | None) -> Descriptor | None:
    if name in TRAINERS:
        return TRAINERS[name]
    version = _offered(session).get(name or "")
    return _published(session, name, version) if name and version else None


def get_descriptor(session: Session, name: str | None, field: str) -> Descriptor:
    """The trainer that a request's `field` names."""
    if found := _on_offer(session, name):
        return found
    raise Invalid({field: _unknown(session, name)})


def _unknown(session: Session, name: str | None) -> str:
    what = f"there is no trainer {name!r}" if name else "name a trainer"
    alive = session.scalars(select(Worker).where(Worker.alive_until > now(session)))
    return f"{what}; {suggest(name or '', [*TRAINERS, *_offered(session)])}{broken_plugins(alive)}"


def broken_plugins(workers: Iterable[Worker]) -> str:
    """The end of a message about a missing trainer."""
    problems = [
        f" ({worker.name} cannot load {plugin['source']}: {plugin['error']})"
        for worker in workers
        for plugin in worker.plugins
        if plugin["error"]
    ]
    return "".join(problems[:3])


def list_trainers(session: Session) -> list[TrainerView]:
    plugins = (_published(session, *each) for each in sorted(_offered(session).items()))
    return [_view(each) for each in (*TRAINERS.values(), *plugins) if each]


def describe_trainer(session: Session, name: str) -> TrainerView:
    if found := _on_offer(session, name):
        return _view(found)
    raise NotFound(_unknown(session, name))


@lru_cache
def _schema(config: type[BaseModel]) -> dict[str, Any]:
    return config.model_json_schema()


def _view(descriptor: Descriptor) -> TrainerView:
    schema, has_sample = _schema(descriptor.config), bool(descriptor.write_sample)
    return TrainerView.model_validate(
        vars(descriptor) | {"config_schema": schema, "has_sample": has_sample}
    )
