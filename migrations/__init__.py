"""Alembic migrations. Servers and workers run them at start."""
