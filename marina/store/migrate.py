"""Brings a database's schema up to this program's."""

import importlib
import logging
import pkgutil
from itertools import count

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, MetaData, func, inspect, select

from marina import store
from marina.core.refusals import Cause, Refusal
from marina.store.postgresql_checks import lift_time_limits
from marina.store.schema import metadata

log = logging.getLogger(__name__)

_MIGRATION_LOCK = int.from_bytes(b"marina")
_IN_EVERY_SCHEMA = {"deployment", "admissions", "case_parts"}


def all_tables() -> MetaData:
    """Returns all tables, by importing every module: each stands beside its feature's queries."""
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"marina.store.{module.name}")
    return metadata


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "marina_migrations:.")
    return config


def applied_revisions(connection: Connection) -> set[str]:
    """Returns the database's Alembic revisions. Refuses one with another program's tables."""
    present = set(inspect(connection).get_table_names())
    if present >= _IN_EVERY_SCHEMA:
        return set(MigrationContext.configure(connection).get_current_heads())
    if taken := present & {"alembic_version", *all_tables().tables}:
        raise Refusal(
            Cause.CONFLICT,
            f"This database belongs to another program: it has a table {min(taken)} that Marina"
            " did not make. Give Marina a database of its own.",
        )
    return set()


def is_current(connection: Connection) -> bool:
    """Whether all migrations have run. A database from a newer Marina is refused."""
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    applied = applied_revisions(connection)
    if unknown := applied - {script.revision for script in scripts.walk_revisions()}:
        raise Refusal(
            Cause.CONFLICT,
            f"The database has schema {min(unknown)}, from a newer Marina than this one."
            " Upgrade this program.",
        )
    return applied == set(scripts.get_heads())


def migrate(connection: Connection) -> None:
    lift_time_limits(connection)
    if connection.dialect.name == "postgresql":
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if is_current(connection):
        return
    config = alembic_config(connection)
    if applied := applied_revisions(connection):
        log.info("the database has schema %s, and is being upgraded", max(applied))
        steps = list(ScriptDirectory.from_config(config).iterate_revisions("head", max(applied)))
        done = count(1)
        config.attributes["on_step"] = lambda **_: log.info(
            "step %s of %s of the upgrade is done", next(done), len(steps)
        )
    command.upgrade(config, "head")
