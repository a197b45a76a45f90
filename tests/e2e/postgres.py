"""PostgreSQL for single servers. With BOTHY_TEST_CATALOG=postgres, each has a database there."""

import contextlib
import functools
import os
import subprocess

import psycopg
import pytest

from testbed.database import Database
from testbed.machine import MissingError

FOR_ALL = os.environ.get("BOTHY_TEST_CATALOG") == "postgres"
sqlite_only = pytest.mark.skipif(FOR_ALL, reason="is about the catalog's file")

closers = contextlib.ExitStack()  # conftest.py closes it


@functools.cache
def instance():
    if os.geteuid() != 0:
        pytest.skip("needs root")
    try:
        made = closers.enter_context(contextlib.closing(Database()))
    except MissingError as missing:
        pytest.skip(str(missing))
    made.start()
    return made


class Catalog:
    """An empty database."""

    def __init__(self):
        self.name = instance().create()
        self.url = instance().url(self.name)

    def connect(self):
        return Connection.connect(self.url, autocommit=True)

    def dump(self):
        return subprocess.check_output([instance().programs / "pg_dump", self.url])

    def close(self):
        instance().drop(self.name)


class Connection(psycopg.Connection):
    """Takes statements as sqlite3's does."""

    @staticmethod
    def translate(sql):
        return sql.replace("%", "%%").replace("?", "%s")

    def execute(self, sql, values=None):
        return super().execute(self.translate(sql) if values else sql, values)

    def executemany(self, sql, rows):
        self.cursor().executemany(self.translate(sql), rows)

    def executescript(self, sql):
        self.execute(sql)
