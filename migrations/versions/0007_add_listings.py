"""Add listings"""

import unicodedata
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

PLAIN = sa.String().with_variant(sa.String(collation="C"), "postgresql")
COPIED = "number", "status", "kind", "trainer", "owner", "priority"
#: The main score of each trainer that there was, and its sign.
SCORES = {
    "text_recognition": ("accuracy", 1),
    "reid": ("mAP", 1),
    "text_to_motion": ("loss", -1),
    "motion_evaluator": ("loss", -1),
    "flow_completion": ("hole_epe", -1),
    "video_inpainting": ("hole_psnr", 1),
}


def upgrade() -> None:
    listings = op.create_table(
        "listings",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("status", PLAIN, nullable=False),
        sa.Column("kind", sa.String(), nullable=False),
        sa.Column("trainer", sa.String(), nullable=False),
        sa.Column("owner", sa.String(), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False),
        sa.Column("name", PLAIN, nullable=True),
        sa.Column("words", sa.String(), nullable=False),
        sa.Column("tags", sa.String(), nullable=False),
        sa.Column("goodness", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["number"], ["jobs.number"], name=op.f("fk_listings_number"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_listings")),
    )
    op.drop_index("ix_tags_tag", "tags")
    connection, tags = op.get_bind(), defaultdict(list)
    for job_id, tag in connection.execute(sa.text("SELECT job_id, tag FROM tags")):
        tags[job_id].append(tag)
    jobs = sa.text(f"SELECT {', '.join(COPIED)}, id, name, dataset, result FROM jobs")
    rows = [
        {name: getattr(job, name) for name in COPIED}
        | {
            "name": job.name and _fold(job.name),
            "words": _fold(_as_lines(job.id, job.name, job.dataset)),
            "tags": _as_lines(*tags[job.id]),
            "goodness": _goodness(job.trainer, job.result or {}),
        }
        for job in connection.execute(jobs.columns(result=sa.JSON))
    ]
    op.bulk_insert(listings, rows)


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def _as_lines(*texts: str | None) -> str:
    return "\n".join(["", *filter(None, texts), ""])


def _goodness(trainer: str, result: dict[str, Any]) -> float | None:
    score, sign = SCORES.get(trainer, ("", 1))
    values = (result.get(f"{split}/{score}") for split in ("validation", "test"))
    return next((sign * value for value in values if isinstance(value, int | float)), None)


def downgrade() -> None:
    op.create_index("ix_tags_tag", "tags", ["tag"])
    op.drop_table("listings")
