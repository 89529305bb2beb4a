"""Add seats, tokens and webhooks"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

JSON_BUILDERS = {
    "sqlite": ("json_array", "json_object"),
    "postgresql": ("json_build_array", "json_build_object"),
}


def upgrade() -> None:
    op.create_table(
        "tokens",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("digest", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("role", sa.String(), nullable=False),
        sa.Column("max_priority", sa.Integer(), nullable=True),
        sa.Column("max_devices", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_tokens")),
        sa.UniqueConstraint("digest", name=op.f("uq_tokens_digest")),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("statuses", sa.JSON(), nullable=False),
        sa.Column("secret", sa.String(), nullable=False),
        sa.Column("last_error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_webhooks")),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("webhook_id", sa.String(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("tries", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["webhook_id"],
            ["webhooks.id"],
            name=op.f("fk_deliveries_webhook_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
    )
    with op.batch_alter_table("deliveries", schema=None) as batch_op:
        batch_op.create_index("ix_deliveries_webhook_id", ["webhook_id", "due_at"], unique=False)

    with op.batch_alter_table("attempts", schema=None) as batch_op:
        batch_op.add_column(sa.Column("seats", sa.JSON()))
        batch_op.add_column(sa.Column("device_type", sa.String()))
        batch_op.add_column(sa.Column("meeting", sa.JSON(none_as_null=True), nullable=True))
        batch_op.add_column(sa.Column("yielding", sa.String(), nullable=True))
    array, mapping = JSON_BUILDERS[op.get_bind().dialect.name]
    op.execute(
        f"UPDATE attempts SET seats = {array}({mapping}('worker_id', worker_id, 'worker', worker, "
        f"'address', '127.0.0.1', 'devices', {array}(device))), "
        "device_type = CASE WHEN device LIKE 'cuda%' THEN 'cuda' ELSE 'cpu' END"
    )
    with op.batch_alter_table("attempts", schema=None) as batch_op:
        batch_op.alter_column("seats", nullable=False)
        batch_op.alter_column("device_type", nullable=False)
        batch_op.drop_column("device")
        batch_op.drop_column("worker")

    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.add_column(sa.Column("device_cap", sa.Integer(), nullable=True))
        batch_op.add_column(
            sa.Column("instant", sa.Boolean(), nullable=False, server_default=sa.false())
        )

    with op.batch_alter_table("datasets", schema=None) as batch_op:
        batch_op.add_column(
            sa.Column("follow_links", sa.Boolean(), nullable=False, server_default=sa.false())
        )

    op.execute("DELETE FROM workers")  # Each registers again within a second.
    with op.batch_alter_table("workers", schema=None) as batch_op:
        batch_op.add_column(sa.Column("address", sa.String(), nullable=False))
        batch_op.add_column(sa.Column("trainers", sa.JSON(), nullable=False))
        batch_op.add_column(sa.Column("devices", sa.JSON(), nullable=False))
        batch_op.add_column(sa.Column("load", sa.JSON(none_as_null=True), nullable=False))
        batch_op.add_column(sa.Column("draining", sa.Boolean(), nullable=False))
        batch_op.add_column(sa.Column("closing", sa.Boolean(), nullable=False))
        batch_op.drop_column("cpu_slots")
        batch_op.drop_column("gpus")


def downgrade() -> None:
    with op.batch_alter_table("datasets", schema=None) as batch_op:
        batch_op.drop_column("follow_links")

    op.execute("DELETE FROM workers")  # Each registers again within a second.
    with op.batch_alter_table("workers", schema=None) as batch_op:
        batch_op.add_column(sa.Column("gpus", sa.INTEGER(), nullable=False))
        batch_op.add_column(sa.Column("cpu_slots", sa.INTEGER(), nullable=False))
        batch_op.drop_column("closing")
        batch_op.drop_column("draining")
        batch_op.drop_column("load")
        batch_op.drop_column("devices")
        batch_op.drop_column("trainers")
        batch_op.drop_column("address")

    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.drop_column("device_cap")
        batch_op.drop_column("instant")

    with op.batch_alter_table("attempts", schema=None) as batch_op:
        batch_op.add_column(sa.Column("worker", sa.VARCHAR()))
        batch_op.add_column(sa.Column("device", sa.VARCHAR()))
    op.execute(
        "UPDATE attempts SET worker = seats -> 0 ->> 'worker', "
        "device = seats -> 0 -> 'devices' ->> 0"
    )
    with op.batch_alter_table("attempts", schema=None) as batch_op:
        batch_op.alter_column("worker", nullable=False)
        batch_op.alter_column("device", nullable=False)
        batch_op.drop_column("yielding")
        batch_op.drop_column("meeting")
        batch_op.drop_column("device_type")
        batch_op.drop_column("seats")

    with op.batch_alter_table("deliveries", schema=None) as batch_op:
        batch_op.drop_index("ix_deliveries_webhook_id")

    op.drop_table("deliveries")
    op.drop_table("webhooks")
    op.drop_table("tokens")
