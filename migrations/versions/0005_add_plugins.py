"""Add plugins"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "plugins",
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("version", sa.String(), nullable=False),
        sa.Column("publication", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("name", "version", name=op.f("pk_plugins")),
    )
    op.add_column("workers", sa.Column("plugins", sa.JSON(), server_default="[]", nullable=False))
    op.add_column("datasets", sa.Column("trainer", sa.String(), nullable=True))


def downgrade() -> None:
    op.drop_column("datasets", "trainer")
    op.drop_column("workers", "plugins")
    op.drop_table("plugins")
