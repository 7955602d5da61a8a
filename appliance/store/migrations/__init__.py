"""Alembic's script folder. `Database` runs it; there is no alembic.ini."""
