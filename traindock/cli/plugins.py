"""`new-trainer` and `check-trainer`. Neither needs a server."""

import re
from pathlib import Path
from typing import Annotated

import typer

from traindock.cli.exits import FAILED, reported_errors
from traindock.cli.terminal import write
from traindock.errors import TraindockError
from traindock.installation import require

cli = typer.Typer()

NEXT_STEPS = """\
Wrote {name}.py, which works as it is:

  traindock check-trainer {name}.py
  traindock serve --plugin {name}.py

and in another terminal:

  traindock datasets sample {name} {name}-sample
  traindock submit --trainer {name} --dataset {name}-sample --watch
"""


@cli.command()
def new_trainer(
    name: Annotated[str, typer.Argument(description="What jobs will call it.")],
) -> None:
    """Write NAME.py, a working trainer to make your own."""
    name = name.removesuffix(".py")
    with reported_errors():
        require("trainers")
        from trainers.registry import TRAINERS

        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            raise TraindockError(f"{name!r}: give a letter, then letters, digits, _ and -")
        if name in TRAINERS:
            raise TraindockError(f"{name!r} is a built-in trainer's name; choose another")
        text = (Path(__file__).parents[1] / "template.py").read_text()
        title = "".join(word.capitalize() for word in re.split("[_-]", name))
        if re.search(rf"\b{title}\b", text) or title in ("None", "True", "False"):
            title = f"My{title}"
        with open(f"{name}.py", "x") as file:
            file.write(text.replace("class Template", f"class {title}").replace("template", name))
    write(NEXT_STEPS.format(name=name))


@cli.command()
def check_trainer(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    data: Annotated[
        Path | None,
        typer.Option(
            exists=True, file_okay=False, description="A small dataset; default its sample."
        ),
    ] = None,
) -> None:
    """Check that a trainer runs and resumes exactly."""
    with reported_errors():
        require("trainers")
    from traindock.checking import check_file

    if not check_file(file.absolute(), data.absolute() if data else None):
        raise typer.Exit(FAILED)
