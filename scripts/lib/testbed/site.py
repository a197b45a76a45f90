"""What the nodes of clusters need around them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from .database import Database
from .objects import Objects

NODE_PORT = 8080


@dataclass
class Site:
    database: Database
    objects: Objects

    def env(self, catalog: str, bucket: str) -> dict[str, str]:
        """Makes a server a node of the cluster that has this database and bucket."""
        places = {"BOTHY_CATALOG": self.database.url(catalog), "BOTHY_OBJECTS": f"s3://{bucket}"}
        return {**places, **self.objects.env}


@contextlib.contextmanager
def open_site(durable: bool = False) -> Iterator[Site]:
    with contextlib.closing(Objects()) as objects:
        objects.start()
        with contextlib.closing(Database(durable)) as database:
            database.start()
            objects.wait()
            yield Site(database, objects)
