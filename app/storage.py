"""Where checkpoints, artifacts and uploaded datasets live: a folder, or a bucket through fsspec."""

import glob
import hashlib
import os
import shutil
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from app.errors import StartupError
from app.settings import Settings
from trainers.cache import Cache, make_durable, sync

#: Names the layout of the keys, and holds the id of the database that the files belong to.
MARKER = "traindock-storage-1"


class StorageUnavailable(Exception):
    """The same call may work later."""


class Storage(ABC):
    """Keys are relative paths. A file that is really gone raises FileNotFoundError."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @abstractmethod
    def put(self, file: Path, key: str) -> None:
        """Store a file that will not change. It is durable on return."""

    @abstractmethod
    def extend(self, file: Path, key: str) -> int:
        """Store what a growing file has gained. Returns the stored size."""

    @abstractmethod
    def get(self, key: str, file: Path) -> None: ...

    @abstractmethod
    def local_file(self, key: str, size: int) -> Path: ...

    @abstractmethod
    def put_folder(self, key: str, fill: Callable[[Path], None]) -> None: ...

    @abstractmethod
    def _download_folder(self, key: str, folder: Path) -> None: ...

    def local_folder(self, key: str) -> AbstractContextManager[Path]:
        """A whole copy on this machine. A job must never take an outage for missing samples."""
        return self._cache.entry(_cache_key(key), partial(self._download_folder, key))

    def peek_folder(self, key: str) -> AbstractContextManager[Path]:
        """For a quick look, which may do without a copy."""
        return self.local_folder(key)

    @abstractmethod
    def keys(self, folder: str) -> list[str]: ...

    @abstractmethod
    def _remove(self, key: str) -> None: ...

    def delete(self, key: str) -> None:
        """Remove a file or a folder, if it is there."""
        self._remove(key)
        self._cache.discard(_cache_key(key))

    @abstractmethod
    def read_marker(self) -> str | None: ...

    @abstractmethod
    def write_marker(self, installation: str) -> None: ...

    @contextmanager
    def _reaching(self, errors: type[Exception] = OSError) -> Iterator[None]:
        try:
            yield
        except errors as error:
            # An unmounted share or a missing bucket must not pass for a lost file.
            if isinstance(error, FileNotFoundError) and self.read_marker():
                raise
            raise StorageUnavailable(f"the storage is unavailable: {error}") from error


class FolderStorage(Storage):
    def __init__(self, root: Path, cache: Cache) -> None:
        super().__init__(cache)
        self.root = root

    @contextmanager
    def _writing(self, key: str) -> Iterator[Path]:
        with self._reaching():
            # Without this, files for an unmounted share would land in its mount point.
            (self.root / MARKER).stat()
            target = self.root / key
            target.parent.mkdir(parents=True, exist_ok=True)
            yield target
            for path in Path(key), *Path(key).parents:
                sync(self.root / path)

    def put(self, file: Path, key: str) -> None:
        with self._writing(key) as target:
            _link_or_copy(file, target)

    def extend(self, file: Path, key: str) -> int:
        # Appended in place, since TensorBoard keeps the file open.
        with self._writing(key) as target, open(file, "rb") as source, open(target, "ab") as out:
            source.seek(out.tell())
            shutil.copyfileobj(source, out)
            return out.tell()

    def get(self, key: str, file: Path) -> None:
        with self._reaching():
            _link_or_copy(self.root / key, file)

    def local_file(self, key: str, size: int) -> Path:
        with self._reaching():
            (self.root / key).stat()
        return self.root / key

    def put_folder(self, key: str, fill: Callable[[Path], None]) -> None:
        with self._writing(key) as target:
            target.mkdir()
            fill(target)
            make_durable(target)

    def _download_folder(self, key: str, folder: Path) -> None:
        with self._reaching():
            shutil.copytree(
                self.root / key, folder, copy_function=_link_or_copy, dirs_exist_ok=True
            )

    def peek_folder(self, key: str) -> AbstractContextManager[Path]:
        return nullcontext(self.local_file(key, 0))

    def keys(self, folder: str) -> list[str]:
        with self._reaching():
            (self.root / MARKER).stat()
            walk = os.walk(self.root / folder)
            return [
                os.path.relpath(f"{at}/{name}", self.root)
                for at, _, names in walk
                for name in names
            ]

    def _remove(self, key: str) -> None:
        target = self.root / key
        with suppress(FileNotFoundError), self._reaching():
            shutil.rmtree(target) if target.is_dir() else target.unlink()
        with suppress(OSError):
            if target.parent.parent != self.root:
                target.parent.rmdir()

    def read_marker(self) -> str | None:
        try:
            return (self.root / MARKER).read_text()
        except OSError:
            return None

    def write_marker(self, installation: str) -> None:
        with self._reaching():
            self.root.mkdir(parents=True, exist_ok=True)
            (self.root / MARKER).write_text(installation)
            sync(self.root / MARKER)
            sync(self.root)


class RemoteStorage(Storage):
    """A dataset is one tar object, which each machine unpacks into its cache."""

    def __init__(self, filesystem: Any, root: str, cache: Cache) -> None:
        super().__init__(cache)
        self._remote, self._root = filesystem, root

    def _calling(self) -> AbstractContextManager[None]:
        # Each backend has exception types of its own.
        return self._reaching(Exception)

    def put(self, file: Path, key: str) -> None:
        with self._calling():
            self._remote.put_file(str(file), f"{self._root}/{key}")

    def extend(self, file: Path, key: str) -> int:
        content = file.read_bytes()
        with self._calling():
            self._remote.pipe_file(f"{self._root}/{key}", content)
        return len(content)

    def get(self, key: str, file: Path) -> None:
        with self._calling():
            self._remote.get_file(f"{self._root}/{key}", str(file))

    def local_file(self, key: str, size: int) -> Path:
        name, file = _cache_key(f"{key} {size}"), Path(key).name
        with self._cache.entry(name, lambda folder: self.get(key, folder / file)) as folder:
            return folder / file

    def put_folder(self, key: str, fill: Callable[[Path], None]) -> None:
        def build(folder: Path) -> None:
            fill(folder)
            with (
                self._calling(),
                self._remote.open(f"{self._root}/{key}/files.tar", "wb") as out,
                tarfile.open(fileobj=out, mode="w|") as archive,
            ):
                archive.add(folder, ".")

        with self._cache.entry(_cache_key(key), build):
            pass

    def _download_folder(self, key: str, folder: Path) -> None:
        with (
            self._calling(),
            self._remote.open(f"{self._root}/{key}/files.tar", "rb") as stored,
            tarfile.open(fileobj=stored, mode="r|") as archive,
        ):
            # Not `filter=`, which Python gained only in 3.11.4.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)

    def keys(self, folder: str) -> list[str]:
        with self._calling():
            found = self._remote.find(f"{self._root}/{folder}")
        return [name.removeprefix(f"{self._root}/") for name in found]

    def _remove(self, key: str) -> None:
        with suppress(FileNotFoundError), self._calling():
            names = self._remote.find(f"{self._root}/{key}")
            # `rm` takes many at once, but reads `a[1].png` as a pattern, and hides refusals.
            if len(plain := [name for name in names if not glob.has_magic(name)]) > 1:
                self._remote.rm(plain)
                names = self._remote.find(f"{self._root}/{key}")
            for name in names:
                self._remote.rm_file(name)

    def read_marker(self) -> str | None:
        try:
            return str(self._remote.cat_file(f"{self._root}/{MARKER}").decode())
        except FileNotFoundError:
            return None
        except Exception as error:
            raise StorageUnavailable(f"the storage is unavailable: {error}") from error

    def write_marker(self, installation: str) -> None:
        with self._calling():
            self._remote.pipe_file(f"{self._root}/{MARKER}", installation.encode())


def open_storage(settings: Settings, cache: Cache) -> Storage:
    url = (settings.storage_url or str(settings.home / "files")).removeprefix("file://")
    if "://" not in url:
        return FolderStorage(Path(url).expanduser().absolute(), cache)
    from fsspec import url_to_fs

    try:
        filesystem, root = url_to_fs(url, use_listings_cache=False)
    except ImportError:
        raise StartupError("S3 storage needs an extra: pip install 'traindock[s3]'") from None
    except ValueError as error:
        raise StartupError(f"TRAINDOCK_STORAGE_URL: {error}") from None
    return RemoteStorage(filesystem, root.rstrip("/"), cache)


def _cache_key(key: str) -> str:
    return f"stored-{hashlib.sha256(key.encode()).hexdigest()[:32]}"


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    """On one disk, a copy that takes neither time nor space."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
