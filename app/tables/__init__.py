"""The database, which is the only truth. Times are Unix seconds by the database's clock.

Whoever changes a job, or anything that belongs to one, first locks the job's row.
"""

from app.tables.access import Delivery, Role, Token, Webhook
from app.tables.base import Json, Table
from app.tables.catalogue import Dataset, Model
from app.tables.jobs import FINAL, Attempt, Job, Need, Outcome, Standing, Status, StopRequest, Tag
from app.tables.listings import Listing
from app.tables.outputs import (
    Artifact,
    Checkpoint,
    Event,
    Extreme,
    LogChunk,
    Point,
    Reading,
    Series,
)
from app.tables.storage import Chore, Installation
from app.tables.sweeps import Goal, Held, Hold, Sampler, Sweep, SweepStatus, Trial, TrialStatus
from app.tables.workers import Plugin, Worker

__all__ = [
    "FINAL",
    "Artifact",
    "Attempt",
    "Checkpoint",
    "Chore",
    "Dataset",
    "Delivery",
    "Event",
    "Extreme",
    "Goal",
    "Held",
    "Hold",
    "Installation",
    "Job",
    "Json",
    "Listing",
    "LogChunk",
    "Model",
    "Need",
    "Outcome",
    "Plugin",
    "Point",
    "Reading",
    "Role",
    "Sampler",
    "Series",
    "Standing",
    "Status",
    "StopRequest",
    "Sweep",
    "SweepStatus",
    "Table",
    "Tag",
    "Token",
    "Trial",
    "TrialStatus",
    "Webhook",
    "Worker",
]
