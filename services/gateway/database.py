"""The job database's tables, and opening it: SQLite or PostgreSQL, migrated to today's schema."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from stavos.errors import InputError, OverloadedError, UnavailableError
from stavos.runtime.extras import require_extra

METADATA = sa.MetaData()

SCREENS = sa.Table(
    "screens",
    METADATA,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("request_id", sa.String(128), unique=True),
    #: A stavos.v1.Plate with no wells.
    sa.Column("plate", sa.LargeBinary, nullable=False),
    #: Of all that the request held. This column and the next are null in rows of schema 1.
    sa.Column("digest", sa.String(64)),
    #: A stavos.v1.Settings.
    sa.Column("settings", sa.LargeBinary),
)

JOBS = sa.Table(
    "jobs",
    METADATA,
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("request_id", sa.String(128), unique=True),
    sa.Column("screen_id", sa.String(32)),
    #: A stavos.v1.State.
    sa.Column("state", sa.Integer, nullable=False),
    #: A stavos.v1.JobSpec, and the names of the files that were uploaded.
    sa.Column("spec", sa.LargeBinary, nullable=False),
    sa.Column("uploads", sa.JSON, nullable=False),
    #: A stavos.v1.Job, whose state and attempts are those of the columns.
    sa.Column("job", sa.LargeBinary, nullable=False),
    sa.Column("created_s", sa.Double, nullable=False),
    #: Rises with each claim, and so fences off a worker that has lost its lease.
    sa.Column("attempts", sa.Integer, nullable=False),
    #: Attempts that ended with a process dying or hanging.
    sa.Column("crashes", sa.Integer, nullable=False),
    #: When a queued job may start, or a running job's lease ends.
    sa.Column("due_s", sa.Double, nullable=False),
    #: Hashes of the spec as it was sent, and of its files. From here on, null in rows of schema 1.
    sa.Column("digest", sa.String(64)),
    sa.Column("content", sa.String(64)),
    #: In a screen: a hash that only a recording sent again shares, and its name in lower case.
    sa.Column("recording", sa.String(64)),
    sa.Column("place_name", sa.Text),
    sa.Index("jobs_by_state", "state", "number"),
    sa.Index("jobs_by_screen", "screen_id", "number"),
    sqlite_autoincrement=True,
)

#: Names our advisory lock in PostgreSQL.
_LOCK = 0x57A705


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            raise InputError("--database must be sqlite:///FILE or postgresql://...") from None
        self._sqlite = parsed.get_backend_name() == "sqlite"
        if self._sqlite:
            self._engine = sa.create_engine(
                parsed, connect_args={"timeout": 30, "isolation_level": None}, max_overflow=64
            )
            sa.event.listen(self._engine, "connect", _configure_sqlite)
        elif parsed.get_backend_name() in ("postgresql", "postgres"):
            require_extra("postgres", "PostgreSQL")
            self._engine = sa.create_engine(
                parsed.set(drivername="postgresql+psycopg"),
                pool_pre_ping=True,
                connect_args={"connect_timeout": 5, "tcp_user_timeout": 15_000},
            )
        else:
            raise InputError("--database must be sqlite:///FILE or postgresql://...")

    def migrate(self) -> None:
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        try:
            with self.transaction(exclusive=True) as connection:
                config.attributes["connection"] = connection
                command.upgrade(config, "head")
        except CommandError as error:
            raise InputError("the job database was written by a newer release of stavos") from error

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[sa.Connection]:
        """`exclusive` transactions run one at a time over all gateways."""
        try:
            with self._engine.begin() as connection:
                if self._sqlite:
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if exclusive else "BEGIN")
                elif exclusive:
                    # A gateway that freezes while it holds the lock must not stop the others.
                    connection.exec_driver_sql(
                        "SET LOCAL idle_in_transaction_session_timeout = '20s'"
                    )
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_LOCK)))
                yield connection
        except (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError) as error:
            cause = getattr(error, "orig", None)
            code = getattr(cause, "sqlite_errorcode", None) or getattr(cause, "sqlstate", None)
            if code in (sqlite3.SQLITE_FULL, "53100"):
                raise OverloadedError("the job database's disk is full") from error
            raise UnavailableError("the job database cannot be reached") from error

    def close(self) -> None:
        self._engine.dispose()


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
