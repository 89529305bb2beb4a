"""Add models and needs"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("source", sa.String(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("path", sa.String(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("trainer", sa.String(), nullable=True),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("config", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("job", sa.String(), nullable=True),
        sa.Column("step", sa.Integer(), nullable=True),
        sa.Column("dataset", sa.String(), nullable=True),
        sa.Column("fingerprint", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("scores", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_models")),
    )
    op.create_table(
        "needs",
        sa.Column("job_id", sa.String(), nullable=False),
        sa.Column("field", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=True),
        sa.Column("source_id", sa.String(), nullable=True),
        sa.Column("source_step", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["job_id"], ["jobs.id"], name=op.f("fk_needs_job_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("job_id", "field", name=op.f("pk_needs")),
    )
    with op.batch_alter_table("needs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_needs_model"), ["model"], unique=False)
        batch_op.create_index(batch_op.f("ix_needs_source_id"), ["source_id"], unique=False)

    op.execute(
        "INSERT INTO needs (job_id, field, name, source_id, source_step) "
        "SELECT id, 'weights', weights, source_id, source_step FROM jobs "
        "WHERE source_id IS NOT NULL"
    )
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.drop_index(batch_op.f("ix_jobs_source_id"))
        batch_op.drop_column("source_step")
        batch_op.drop_column("source_id")


def downgrade() -> None:
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("source_id", sa.VARCHAR(), nullable=True))
        batch_op.add_column(sa.Column("source_step", sa.INTEGER(), nullable=True))
        batch_op.create_index(batch_op.f("ix_jobs_source_id"), ["source_id"], unique=False)

    op.execute(
        "UPDATE jobs SET (source_id, source_step) = "
        "(SELECT source_id, source_step FROM needs WHERE job_id = jobs.id AND field = 'weights')"
    )
    with op.batch_alter_table("needs", schema=None) as batch_op:
        batch_op.drop_index(batch_op.f("ix_needs_source_id"))
        batch_op.drop_index(batch_op.f("ix_needs_model"))

    op.drop_table("needs")
    op.drop_table("models")
