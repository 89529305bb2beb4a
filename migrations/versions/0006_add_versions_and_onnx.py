"""Add versions and onnx"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("models", sa.Column("versions", sa.JSON(none_as_null=True), nullable=True))
    op.add_column(
        "workers", sa.Column("onnx", sa.Boolean(), server_default=sa.false(), nullable=False)
    )


def downgrade() -> None:
    op.drop_column("workers", "onnx")
    op.drop_column("models", "versions")
