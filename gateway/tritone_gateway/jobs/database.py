"""The jobs' own tables, which lie beside the queue's, and the connection to them. It blocks."""

import contextlib
from pathlib import Path

import sqlalchemy as sa

from tritone_gateway.jobs import FORMAT
from tritone_gateway.settings import StartError

_tables = sa.MetaData()

JOBS = sa.Table(
    "tritone_jobs",
    _tables,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("key_name", sa.Text, nullable=False),  # empty if no key is asked for
    sa.Column("created", sa.BigInteger, nullable=False),  # in microseconds, like `finished`
    sa.Column("bytes", sa.BigInteger, nullable=False),
    sa.Column("tag", sa.Text),
    sa.Column("idempotency_key", sa.Text),
    sa.Column("digest", sa.Text),  # of the request that gave that key
    sa.Column("callback", sa.Text),  # pending, delivered or lost
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("runner", sa.Text),  # the one run that may still change it
    sa.Column("starts", sa.Integer, nullable=False),  # since it last made progress
    sa.Column("finished", sa.BigInteger, index=True),
    sa.Column("duration", sa.Double),
    sa.Column("error_code", sa.Text),
    sa.Column("error_message", sa.Text),
    sa.UniqueConstraint("key_name", "idempotency_key"),
    sa.Index("tritone_jobs_by_key", "key_name", "created", "id"),
    sa.Index("tritone_jobs_by_status", "status", "created"),
)
# Sums over JOBS, so that accepting a job costs the same however many there are.
USAGE = sa.Table(
    "tritone_usage",
    _tables,
    sa.Column("key_name", sa.Text, primary_key=True),
    sa.Column("unfinished", sa.BigInteger, nullable=False),
    sa.Column("bytes", sa.BigInteger, nullable=False),
)
HEARTBEATS = sa.Table(
    "tritone_heartbeats",
    _tables,
    sa.Column("executor", sa.Text, primary_key=True),
    sa.Column("seconds", sa.Double, nullable=False),  # on the database's clock
)
STORE = sa.Table(  # of one row
    "tritone_store",
    _tables,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("folder", sa.Text, nullable=False),
)


def connect(url: str | None, folder: Path) -> sa.Engine:
    """Errors never quote a statement's values."""
    if url is None:
        address = sa.URL.create("sqlite", database=str(folder / "queue.sqlite"))
        engine = sa.create_engine(address, hide_parameters=True, connect_args={"timeout": 30})
        with engine.connect() as connection:  # so that no read waits for a write
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        # With less, a commit would not outlast a power cut.
        sa.event.listen(engine, "connect", lambda own, _: own.execute("PRAGMA synchronous=FULL"))
        engine.dispose()
        return engine
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        if (address := sa.make_url(url)).get_backend_name() in ("postgres", "postgresql"):
            return sa.create_engine(
                address.set(drivername="postgresql+psycopg"),
                hide_parameters=True,
                pool_pre_ping=True,
                connect_args={
                    "connect_timeout": 10,
                    "tcp_user_timeout": 30_000,
                    # Or a gateway that froze within a transaction would hold up the others.
                    "options": "-c idle_in_transaction_session_timeout=10s",
                },
            )
    raise StartError("--jobs-database must look like postgresql://user:password@host/database")


def prepare(engine: sa.Engine, folder_name: str, folder_has_jobs: bool) -> None:
    """Each half is useless without the other, and a folder's unknown jobs would be swept away."""
    with engine.begin() as connection:
        is_sqlite = engine.name == "sqlite"
        connection.exec_driver_sql(  # gateways may start together
            "BEGIN IMMEDIATE" if is_sqlite else "SELECT pg_advisory_xact_lock(hashtext('tritone'))"
        )
        _tables.create_all(connection)
        store = connection.execute(sa.select(STORE)).first()
        if not store and not folder_has_jobs:
            connection.execute(STORE.insert().values(id=1, format=FORMAT, folder=folder_name))
        elif not store:
            raise StartError("--jobs-dir holds jobs of another database; check --jobs-database")
        elif store.format > FORMAT:
            raise StartError("the jobs' database was written by a later release of Tritone")
        elif store.folder != folder_name:
            raise StartError(
                "the jobs' database belongs to another --jobs-dir; "
                "gateways that share one must share the other"
            )


def reason(error: Exception) -> str:
    """One line, for the operator."""
    cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
    return str(cause).partition("\n")[0]
