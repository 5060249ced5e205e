"""Transactions and locks, and the hot paths' shortcuts through the ORM."""
