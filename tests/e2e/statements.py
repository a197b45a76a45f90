"""Finds the SQL in src/catalog, as the compiler sees it."""

import json
import re
import shlex
import subprocess
from dataclasses import dataclass

from harness import BUILD, ROOT

# These work only on SQLite's file. The drivers, in subdirectories, are left out too.
NOT_SHARED = re.compile(r"backup\.c|table_copy\.c")

LITERAL = r'"(?:[^"\\\n]|\\.)*"'
TOKEN = re.compile(rf"(?:{LITERAL}\s*)+|'(?:[^'\\\n]|\\.)+'|\bDB_(?:TEXT|INT|END)\b|;")
IS_SQL = re.compile(r"(SELECT|INSERT|UPDATE|DELETE|WITH) ")


@dataclass
class Statement:
    file: str
    sql: str
    types: list  # of the VALUES() that follow it in the same C statement, if any do

    @property
    def for_postgres(self):
        """As pg_translate() has it."""
        return re.sub(r" INDEXED BY \w+| CROSS(?= JOIN )|/\*\{|\}\*/", "", self.sql)

    @property
    def parameters(self):
        return max(map(int, re.findall(r"\$(\d+)", self.sql)), default=0)


def preprocessed(entry):
    flags = [word for word in shlex.split(entry["command"]) if word.startswith(("-I", "-D"))]
    command = ["cc", "-E", *flags, entry["file"]]
    text = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=True).stdout
    parts = re.split(r'^# \d+ "(.*)".*\n', text, flags=re.MULTILINE)
    return "".join(
        code for file, code in zip(parts[1::2], parts[2::2], strict=True) if "src/catalog/" in file
    )


def statements_in(file, code):
    waiting, types = [], []
    for token in TOKEN.findall(code):
        if token.startswith('"'):
            text = "".join(part[1:-1] for part in re.findall(LITERAL, token))
            if IS_SQL.match(text):
                waiting.append(Statement(file, text.encode().decode("unicode_escape"), []))
                yield waiting[-1]
        elif token in ("DB_TEXT", "DB_INT"):
            types.append("text" if token == "DB_TEXT" else "bigint")
        elif token in ("DB_END", ";"):
            for statement in waiting:
                statement.types = types
            waiting, types = [], []


def catalog_statements():
    found = []
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        path = (BUILD / entry["file"]).resolve()
        if path.parent == ROOT / "src/catalog" and not NOT_SHARED.fullmatch(path.name):
            found += statements_in(path.name, preprocessed(entry))
    return found
