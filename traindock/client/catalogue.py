"""Datasets, and models with their answers."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from traindock.client.base import Base, JobLike, PathLike, id_of
from traindock.connection import route
from traindock.errors import ApiError, TraindockError
from traindock.types import Dataset, Model, OnProgress, Prediction
from traindock.uploads import ARCHIVE, Upload


class Catalogue(Base):
    def datasets(self) -> list[Dataset]:
        return list(self._pages("/datasets"))

    def dataset(self, name: str) -> Dataset:
        return cast(Dataset, self._call("GET", route("datasets", name)))

    def upload_dataset(
        self, path: PathLike, name: str | None = None, *, on_progress: OnProgress | None = None
    ) -> Dataset:
        """Upload a folder, a zip or a tar.

        Without `name` it is named by its content, and is not sent if you have sent that before.
        """
        upload = Upload([path], on_progress)
        if name is not None:
            return cast(Dataset, self._upload("datasets", name, upload))
        owner = self._call("GET", "/me")["owner"]  # Before a long reading, not after it.
        usual = upload.name_by_content()
        for name in usual, f"{usual}-{hashlib.sha256(owner.encode()).hexdigest()[:8]}":
            try:
                return cast(Dataset, self._upload("datasets", name, upload))
            except ApiError as error:
                if error.code != "name_taken":
                    raise
            # Anyone can put other files under such a name.
            if (found := self.dataset(name))["owner"] == owner:
                return found
        fix = "upload it under a name of your choice"
        raise ApiError(409, "name_taken", f"the dataset {name!r} is {found['owner']}'s; {fix}")

    def _upload(self, collection: str, name: str, upload: Upload) -> Any:
        path = route(collection, name)
        try:
            self._call("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            # The answer comes once all is unpacked and stored, however long that takes.
            return self._call("PUT", path, wait_seconds=None, **upload.as_request())
        raise ApiError(409, "name_taken", f"the name {name!r} is taken; delete it or pick another")

    def register_dataset(self, name: str, path: str, *, follow_links: bool = False) -> Dataset:
        """Name a folder that the server and the workers can read. Only an admin can."""
        body = {"name": name, "path": path, "follow_links": follow_links}
        return cast(Dataset, self.request("POST", "/datasets", body))

    def sample_dataset(self, name: str, trainer: str) -> Dataset:
        """Have the server generate data that the trainer can learn from."""
        body = {"name": name, "sample": trainer}
        return cast(Dataset, self._call("POST", "/datasets", json=body, wait_seconds=None))

    def delete_dataset(self, name: str) -> None:
        self._call("DELETE", route("datasets", name), wait_seconds=None)

    def models(self) -> list[Model]:
        return list(self._pages("/models"))

    def model(self, name: str) -> Model:
        return cast(Model, self._call("GET", route("models", name)))

    def create_model(self, name: str, weights: JobLike) -> Model:
        """Name a job's best checkpoint, or `<id>@last` or `<id>@<step>`, and keep it for good."""
        body = {"name": name, "weights": id_of(weights)}
        return cast(Model, self._call("POST", "/models", json=body, wait_seconds=None))

    def upload_model(
        self, path: PathLike, name: str, *, on_progress: OnProgress | None = None
    ) -> Model:
        """Upload a safetensors or torch file, a folder, or a zip or tar of one."""
        return cast(Model, self._upload("models", name, Upload([path], on_progress)))

    def download_model(
        self, name: str, to: PathLike = ".", *, on_progress: OnProgress | None = None
    ) -> Path:
        return self._download(route("models", name, "weights"), to, on_progress)

    def delete_model(self, name: str) -> None:
        self._call("DELETE", route("models", name))

    def predict(
        self,
        weights: JobLike,
        *files: PathLike,
        prompt: str | None = None,
        config: Mapping[str, Any] | None = None,
        timeout_seconds: float = 600,
        on_progress: OnProgress | None = None,
    ) -> Prediction:
        """A model's answer, at once: for files and folders, or for a prompt and config values."""
        if bool(files) == (prompt is not None or bool(config)):
            raise TraindockError("give either files, or a prompt or config values")
        if files:
            is_archive = len(files) == 1 and ARCHIVE.search(os.fspath(files[0]))
            body = Upload(files, on_progress, always_pack=not is_archive).as_request()
        else:
            prompts = {} if prompt is None else {"prompts": [{"text": prompt}]}
            body = {"json": {**(config or {}), **prompts}}
        params = {"weights": id_of(weights), "wait": timeout_seconds}
        answer: Prediction = self._call(
            "POST", "/predict", params=params, wait_seconds=timeout_seconds, **body
        )
        if answer["result"] is None:
            raise TimeoutError(f"job {answer['job']} goes on, but has no answer yet")
        return answer
