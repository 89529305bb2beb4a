"""The operator's settings. Each is an environment variable: TRAINDOCK_ and its name."""

import re
from pathlib import Path
from typing import Annotated, Any

from platformdirs import user_data_path
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import StartupError
from app.logs import LogFormat

GB = 10**9
BROKER_URL = re.compile(
    r"(memory|redis\+socket)://.*"
    r"|rediss?://([^/?#]*@)?(\[.*\]|[^/?#@:]*)(:[0-9]{1,5})?/*[0-9]*(\?[^@]*)?"
)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TRAINDOCK_", env_ignore_empty=True)

    home: Path = Field(
        default_factory=lambda: user_data_path("traindock"),
        description="The folder for everything that is not set to live elsewhere.",
    )
    database_url: str | None = Field(None, description="A postgresql:// URL; default SQLite.")
    broker_url: str = Field("memory://localhost", description="Celery's broker: redis://host.")
    storage_url: str | None = Field(None, description="A shared folder or s3://bucket/prefix.")
    admin_token: SecretStr | None = Field(
        None, min_length=8, description="Default: one made at the first start."
    )
    cors_origins: Annotated[list[str], NoDecode] = Field(
        [], description="Web origins that may call the API, separated by commas."
    )
    hub_models: Annotated[list[str], NoDecode] = Field(
        ["timm/*", "openai/clip-*", "sentence-transformers/*"],
        description="The Hugging Face models that jobs may name, separated by commas.",
    )
    plugins: Annotated[list[Path], NoDecode] = Field(
        [], description="A worker's Python files with trainers of your own, separated by commas."
    )
    cpu_slots: int | None = Field(
        None, ge=0, description="CPU jobs that a worker runs at once; default one for 8 cores."
    )
    lease_seconds: float = Field(15, ge=1, description="Until a lost worker's job is taken over.")
    address: str | None = Field(
        None, description="A worker's own, for jobs on several nodes; default by the database's."
    )
    log_format: LogFormat = Field("text", description="Or json, one object a line.")
    poll: bool = Field(True, description="Workers look for jobs each second, not only when told.")
    stall_seconds: float = Field(
        900, ge=1, description="A job that reports no progress for this long is killed and retried."
    )
    shutdown_seconds: float = Field(
        60, gt=0, description="How long a stopping worker waits for its jobs' checkpoints."
    )
    cache_gb: float = Field(50, ge=0, description="Decoded data, downloads and compiled code.")
    max_upload_gb: float = Field(50, gt=0, description="The largest archive or model.")
    max_unpacked_gb: float = Field(200, gt=0, description="The most that an archive may unpack to.")
    max_archive_files: int = Field(2_000_000, gt=0, description="The most entries in an archive.")

    @field_validator("home")
    @classmethod
    def _make_absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @field_validator("broker_url")
    @classmethod
    def _check_broker(cls, url: str) -> str:
        # kombu would take part of such a password for the host or the port, and log it.
        if not all(map(BROKER_URL.fullmatch, url.split(";"))):
            raise ValueError(
                "expected redis://host:port or memory://; percent-encode / ? # and ; in a password"
            )
        return url

    @field_validator("cors_origins", "hub_models", mode="before")
    @classmethod
    def _split(cls, entries: Any) -> Any:
        if not isinstance(entries, str):
            return entries
        return [entry.rstrip("/") for entry in entries.replace(",", " ").split()]

    @field_validator("plugins", mode="before")
    @classmethod
    def _split_paths(cls, paths: Any) -> Any:
        """Not at spaces, which paths have."""
        if not isinstance(paths, str):
            return paths
        return [path.strip() for path in re.split("[,:\n]", paths) if path.strip()]


def load_settings(**flags: Any) -> Settings:
    """The environment's settings, under the command line's flags that were given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        first = error.errors()[0]
        raise StartupError(f"TRAINDOCK_{str(first['loc'][0]).upper()}: {first['msg']}") from None
