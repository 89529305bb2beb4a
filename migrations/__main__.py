"""`python -m migrations "Add a column"` drafts the migration from the last one to `app.tables`."""

import sys

from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine

from app.migrate import alembic_config

with create_engine("sqlite://").begin() as connection:
    config = alembic_config(connection)
    command.upgrade(config, "head")
    number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
    command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04d}")
