"""Alembic migrations and example queries."""
