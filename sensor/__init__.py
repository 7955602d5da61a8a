"""Bytes in, batches of queries and their features out."""
