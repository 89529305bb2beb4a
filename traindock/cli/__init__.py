"""The command line. httpx, rich and yaml load only in the commands, so that help comes at once."""

import typer

from traindock.cli import (
    board,
    control,
    datasets,
    files,
    jobs,
    models,
    plugins,
    servers,
    submitting,
    sweeps,
    team,
)

cli = typer.Typer(
    description="POST a training job, stream its metrics, get a model.",
    epilog="Commands talk to TRAINDOCK_URL with TRAINDOCK_TOKEN, or else to your own server.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Drawing help with rich would double its time.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for module in servers, submitting, sweeps, jobs, control, files, board, plugins:
    cli.registered_commands += module.cli.registered_commands
for group in sweeps.group, datasets.cli, models.cli, team.workers, team.tokens:
    cli.add_typer(group)
