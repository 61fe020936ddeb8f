"""Runs migrations on the connection that `store.migrate` hands over."""

from alembic import context

from store.migrate import all_tables

context.configure(connection=context.config.attributes["connection"], target_metadata=all_tables())
context.run_migrations()
