"""Alembic's script folder. `Database` runs it; there is no alembic.ini.

The service migrates the store when it starts, in one transaction, after it has copied a SQLite store
to a backup. Shell commands never migrate, since an older service may still be running on the store.

To change the schema:

1. Change `schema.py`.
2. Add a module to `versions`, with the next `revision`, that makes the same change in `upgrade`.
3. Set `database.REVISION` to that revision.

A migration imports nothing from the product, and a released migration never changes.
"""
