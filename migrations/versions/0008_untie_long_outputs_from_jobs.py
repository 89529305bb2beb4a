"""Untie long outputs from jobs"""

from alembic import op

revision = "0008"
down_revision = "0007"

TABLES = "events", "log_chunks", "series"


def upgrade() -> None:
    for table in TABLES:
        with op.batch_alter_table(table) as batch_op:
            batch_op.drop_constraint(f"fk_{table}_job_id", type_="foreignkey")


def downgrade() -> None:
    for table in TABLES:
        op.execute(f"DELETE FROM {table} WHERE job_id NOT IN (SELECT id FROM jobs)")
        with op.batch_alter_table(table) as batch_op:
            batch_op.create_foreign_key(
                f"fk_{table}_job_id", "jobs", ["job_id"], ["id"], ondelete="CASCADE"
            )
