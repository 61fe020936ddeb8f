"""Brings a database's schema up to this program's."""

import importlib
import pkgutil

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, MetaData, func, select

import store
from store.schema import metadata
from workflow.refusals import Cause, Refusal

_MIGRATION_LOCK = int.from_bytes(b"marina")


def all_tables() -> MetaData:
    """Tables stand beside the queries of their feature, so every module has to be imported."""
    for module in pkgutil.iter_modules(store.__path__):
        importlib.import_module(f"store.{module.name}")
    return metadata


def alembic_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "migrations:.")
    return config


def is_current(connection: Connection) -> bool:
    """Whether all migrations have run. A database from a newer Marina is refused."""
    scripts = ScriptDirectory.from_config(alembic_config(connection))
    applied = set(MigrationContext.configure(connection).get_current_heads())
    if unknown := applied - {script.revision for script in scripts.walk_revisions()}:
        raise Refusal(
            Cause.CONFLICT,
            f"The database has schema {min(unknown)}, from a newer Marina than this one."
            " Upgrade this program.",
        )
    return applied == set(scripts.get_heads())


def migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    if not is_current(connection):
        command.upgrade(alembic_config(connection), "head")
