"""Filling PostgreSQL with copies of rows that the product itself wrote."""

import psycopg


def uuid(label):
    """In SQL: an id of its own for copy number n."""
    return f"md5('{label}' || n)::uuid"


def clone(site, model, where, count, **changes):
    """`changes` are SQL expressions, in which n is the copy's number."""
    fields = [f for f in model._meta.concrete_fields if not f.db_returning or f.column in changes]
    columns = ", ".join(f'"{field.column}"' for field in fields)
    values = ", ".join(changes.get(field.column, f'"{field.column}"') for field in fields)
    table = model._meta.db_table
    copies = f"SELECT {values} FROM (SELECT * FROM {table} WHERE {where}) t, generate_series(1, {count}) n"
    execute(site, f"INSERT INTO {table} ({columns}) {copies}")


def execute(site, statement):
    with psycopg.connect(site.environment["DATABASE_URL"], autocommit=True) as connection:
        connection.execute("SET session_replication_role = replica")  # Checking each key takes minutes.
        connection.execute(statement)
