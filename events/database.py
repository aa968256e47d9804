"""Connections to SQLite or PostgreSQL, and the lock that admits one writer."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import sqlalchemy as sa

from damtwin.events import schema
from damtwin.events.errors import StoreError, Unavailable, WriterBusy

LOCK_KEYS = ("hashtext('damtwin')", "hashtext(current_schema())")
_TRY_LOCK = sa.text(f"SELECT pg_try_advisory_lock({', '.join(LOCK_KEYS)})")


class Database:
    """One dam's database. Anyone may read; writing takes a claim, which one process can hold."""

    def __init__(self, url: str | sa.URL) -> None:
        self._engine = _create_engine(url)
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._claim = ExitStack()
        self._writing: sa.Connection | None = None
        self._turn = threading.RLock()

    @property
    def claimed(self) -> bool:
        """Whether this object holds the right to write."""
        return self._writing is not None

    def exists(self) -> bool:
        """Return whether the database holds a log, without creating it."""
        if self._is_sqlite and not Path(str(self._engine.url.database)).exists():
            return False
        with self.read() as connection:
            return schema.exists(connection)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Lend a connection for reading."""
        with _plain_errors(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Run one transaction on the writing connection. It is durable when the block ends."""
        with self._turn, _plain_errors():
            if self._writing is None:
                raise Unavailable("The right to write was lost with the database connection.")
            try:
                with self._writing.begin():
                    if self._is_sqlite:  # its driver would begin only at the first row written
                        self._writing.exec_driver_sql("BEGIN IMMEDIATE")
                    yield self._writing
            finally:
                if self._writing.invalidated:  # PostgreSQL's lock went with the connection
                    self.release()

    def claim(self, patience_s: float = 0) -> None:
        """Become the one writer and create any missing tables, or raise WriterBusy."""
        deadline = time.monotonic() + patience_s
        with self._turn, _plain_errors():
            while not (self.claimed or self._try_claim()):
                if time.monotonic() >= deadline:
                    raise WriterBusy("Another process is writing to this log. Try again later.")
                time.sleep(0.05)

    def release(self) -> None:
        """Give up the right to write."""
        with self._turn:
            self._writing = None
            self._claim.close()

    def close(self) -> None:
        """Release the claim and every connection."""
        self.release()
        self._engine.dispose()

    def _try_claim(self) -> bool:
        with ExitStack() as claim:
            if self._is_sqlite and not self._lock_file(claim):
                return False
            connection = claim.enter_context(self._engine.connect())
            claim.callback(connection.invalidate)  # really close it, which frees PostgreSQL's lock
            with connection.begin():
                if self._is_sqlite:
                    connection.exec_driver_sql("PRAGMA journal_mode=WAL").close()
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                elif connection.scalar(_TRY_LOCK):
                    connection.exec_driver_sql("SET synchronous_commit = on")
                else:
                    return False
                schema.create(connection)
            self._writing, self._claim = connection, claim.pop_all()
        return True

    def _lock_file(self, claim: ExitStack) -> bool:
        import filelock

        path = Path(str(self._engine.url.database)).resolve()
        try:
            claim.enter_context(filelock.FileLock(f"{path}.lock", timeout=0, thread_local=False))
        except filelock.Timeout:
            return False
        except OSError as error:
            raise Unavailable(f"Cannot write beside {path}: {error.strerror}.") from error
        return True


def _create_engine(url: str | sa.URL) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):  # the text may hold a password, so it is not shown
        raise StoreError("The database is not named by a SQLAlchemy URL.") from None
    if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
        engine = sa.create_engine(parsed, connect_args={"timeout": 30}, max_overflow=-1)
        sa.event.listen(engine, "connect", _make_durable)
        return engine
    if parsed.get_backend_name() not in ("postgresql", "postgres"):
        raise StoreError("The database must be a SQLite file or on a PostgreSQL server.")
    try:
        return sa.create_engine(
            parsed.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={"connect_timeout": 10},
        )
    except ImportError:
        raise StoreError("PostgreSQL needs an extra: pip install 'damtwin[postgres]'") from None


def _make_durable(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    connection.execute("PRAGMA fullfsync=ON")  # macOS flushes the drive only on request
    connection.execute(f"PRAGMA journal_size_limit={16 << 20}")


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Report the database's own words, without the statement and its values."""
    try:
        yield
    except sa.exc.DBAPIError as error:
        words = str(error.orig).strip().partition("\n")[0].rstrip(".")
        raise Unavailable(f"The database failed: {words}.") from error
