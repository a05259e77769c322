"""Uploads and artifacts: in a folder, or in S3. A key is JOB/PART/NAME; a name may be a path."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Protocol

from stavos.errors import NotFoundError, UnavailableError
from stavos.runtime.extras import require_extra


class Store(Protocol):
    def put(self, key: str, pieces: Iterable[bytes]) -> None:
        """Durable on return. No reader learns a key before the job table names it."""

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]: ...

    def remove(self, prefix: str) -> None:
        """Everything under JOB or JOB/PART."""

    def parts(self) -> Iterator[tuple[str, float]]:
        """Each JOB/PART, perhaps more than once, with a time at which it was written."""


def open_store(location: str) -> Store:
    return S3Store(location) if location.startswith("s3://") else FolderStore(Path(location))


class FolderStore:
    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.root = root.resolve()

    def put(self, key: str, pieces: Iterable[bytes]) -> None:
        path = self.root / key
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        for folder in path.parents[: key.count("/") + 1] if os.name == "posix" else ():
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        if not (self.root / key).is_file():
            raise NotFoundError(f"{Path(key).name}: is no longer stored")
        with (self.root / key).open("rb") as file:
            yield file

    def remove(self, prefix: str) -> None:
        shutil.rmtree(self.root / prefix, ignore_errors=True)
        if "/" in prefix and prefix.endswith("/input"):
            with suppress(OSError):  # unless the job has artifacts
                (self.root / prefix).parent.rmdir()

    def parts(self) -> Iterator[tuple[str, float]]:
        for path in self.root.glob("*/*"):
            with suppress(FileNotFoundError):
                yield path.relative_to(self.root).as_posix(), path.stat().st_mtime


class S3Store:
    """The endpoint and keys come from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        require_extra("s3", "an S3 store")
        # Without keys boto3 would ask the cloud's metadata address, unless told not to.
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
        import boto3

        self._client = boto3.client("s3")
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        with self._errors():
            self._client.head_bucket(Bucket=self._bucket)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except self._client.exceptions.NoSuchKey as error:
            raise NotFoundError("the file is no longer stored") from error
        except (BotoCoreError, ClientError) as error:
            raise UnavailableError("the S3 store cannot be reached, or refuses us") from error

    def put(self, key: str, pieces: Iterable[bytes]) -> None:
        with SpooledTemporaryFile(16 << 20) as spool, self._errors():
            for piece in pieces:
                spool.write(piece)
            spool.seek(0)
            self._client.upload_fileobj(spool, self._bucket, self._prefix + key)

    @contextmanager
    def open(self, key: str) -> Iterator[IO[bytes]]:
        with self._errors():
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + key)
            with closing(found["Body"]) as body:
                yield body

    def _pages(self, prefix: str) -> Iterator[list[tuple[str, float]]]:
        paginator = self._client.get_paginator("list_objects_v2")
        for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix + prefix):
            if found := page.get("Contents"):
                yield [(one["Key"], one["LastModified"].timestamp()) for one in found]

    def remove(self, prefix: str) -> None:
        with self._errors():
            for page in self._pages(f"{prefix}/"):
                keys = [{"Key": key} for key, _ in page]
                answer = self._client.delete_objects(Bucket=self._bucket, Delete={"Objects": keys})
                if errors := answer.get("Errors"):
                    raise UnavailableError(
                        f"the S3 store did not delete {len(errors)} files: {errors[0].get('Code')}"
                    )

    def parts(self) -> Iterator[tuple[str, float]]:
        with self._errors():
            for page in self._pages(""):
                for key, written_s in page:
                    yield "/".join(key.removeprefix(self._prefix).split("/")[:2]), written_s
