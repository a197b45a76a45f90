"""The catalog on PostgreSQL. BOTHY_TEST_CATALOG=postgres runs the other files on it too."""

import contextlib
import os
import re
import subprocess

import psycopg
import pytest

import postgres
from harness import BUILD, WAIT, Server, check_sanitizers
from statements import catalog_statements


@pytest.fixture(scope="module")
def node():
    with contextlib.closing(Server(on_postgres=True)) as server:
        yield server.start()


@pytest.fixture(scope="module")
def db(node):
    with node.catalog() as connection:
        yield connection


@pytest.fixture(scope="module")
def lite():
    with contextlib.closing(Server(on_postgres=False)) as server, server.start().catalog() as db:
        yield db


@pytest.mark.parametrize("name", ["db", "catalog"])
def test_the_unit_tests_pass_on_it(name):
    program = f"tests/unit/test_{name}"
    if not (BUILD / program).exists():
        pytest.skip("`meson test` builds it")
    with contextlib.closing(postgres.Catalog()) as catalog:
        env = {**os.environ, "BOTHY_TEST_DATABASE": catalog.url}
        done = subprocess.run(
            [BUILD / program],
            env=env,
            capture_output=True,
            text=True,
            timeout=2 * WAIT,
            check=False,
        )
    check_sanitizers(done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr


def prepare(db, statement):
    """Where the C does not show a value's type, it is inferred, or else taken for text."""
    types = statement.types[: statement.parameters] or ["unknown"] * statement.parameters
    while True:
        try:
            listed = f"({', '.join(types)})" if types else ""
            db.execute(f"PREPARE s {listed} AS {statement.for_postgres}")
            break
        except (psycopg.errors.IndeterminateDatatype, psycopg.errors.AmbiguousParameter) as error:
            types[int(re.search(r"\$(\d+)", error.diag.message_primary)[1]) - 1] = "text"
    try:  # some mistakes show only in planning
        values = f"({', '.join(['NULL'] * len(types))})" if types else ""
        return [line for (line,) in db.execute(f"EXPLAIN EXECUTE s {values}")]
    finally:
        db.execute("DEALLOCATE s")


def test_every_statement_can_be_planned(db):
    statements, refused = catalog_statements(), []
    assert len(statements) > 200
    db.execute("SET plan_cache_mode = force_generic_plan; SET bothy.fence = -1")
    for statement in statements:
        try:
            assert len(statement.types or range(99)) >= statement.parameters, "too few values"
            prepare(db, statement)
        except (psycopg.Error, AssertionError) as error:
            refused.append(f"{statement.file}: {statement.sql}\n{error}")
    assert not refused, "\n\n".join(refused)


def test_both_schemas_have_the_same_columns_indexes_and_triggers(db, lite):
    theirs = lite.execute(
        "SELECT t.name, c.name, iif(c.type = 'TEXT', 'text', 'bigint'), c.\"notnull\" OR c.pk,"
        " iif(c.name = 'node', NULL, c.dflt_value)"
        " FROM sqlite_master t, pragma_table_info(t.name) c"
        " WHERE t.type = 'table' AND t.name NOT LIKE 'sqlite%'"
    ).fetchall()
    ours = db.execute(
        "SELECT table_name, column_name, data_type, is_nullable = 'NO',"
        " CASE WHEN column_name <> 'node' THEN"
        "  regexp_replace(replace(column_default, '::text', ''), '^''(.*)''::integer$', '\\1') END"
        " FROM information_schema.columns WHERE table_name = ANY (?) ORDER BY ordinal_position",
        [[row[0] for row in theirs]],
    ).fetchall()
    assert sorted(ours, key=lambda row: row[0]) == sorted(theirs, key=lambda row: row[0])
    named = lite.execute("SELECT name FROM sqlite_master WHERE type <> 'table' AND sql NOT NULL")
    known = db.execute("SELECT relname FROM pg_class UNION SELECT tgname FROM pg_trigger")
    assert set(named) - set(known) == set()


def test_all_text_is_ordered_by_its_bytes(db):
    others = db.execute(
        "SELECT table_name, column_name FROM information_schema.columns WHERE data_type = 'text'"
        " AND table_schema = 'public' AND collation_name IS DISTINCT FROM 'C'"
    )
    assert others.fetchall() == []


def test_every_table_is_fenced_but_those_of_the_leases(node):
    with node.catalog() as db:
        db.execute("SET bothy.fence = 0")
        unfenced = set()
        tables = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        for (table,) in tables.fetchall():
            try:
                db.execute(f"DELETE FROM {table} WHERE false")
                unfenced.add(table)
            except psycopg.Error as error:
                if error.sqlstate != "BF001":
                    raise
    assert {"leases", "nodes"} <= unfenced <= {"leases", "nodes", "cluster"}


def test_statements_are_counted(node):
    def count():
        text = node.request("GET", "/metrics").body.decode()
        return int(re.search(r"^bothy_catalog_statements_total (\d+)$", text, re.MULTILINE)[1])

    before = count()
    node.get("/v1/keys")
    assert count() > before > 0
