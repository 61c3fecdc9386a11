"""Counts the units that shoppers add to carts, by day and product, from cartback's feed of events.

The counts and the cursor are committed together, so each event counts once however often this is stopped.
It reads until it has caught up: run it from cron, or in a loop.

    CARTBACK_URL=http://127.0.0.1:8080 CARTBACK_KEY=dev python3 count_adds.py adds.sqlite
"""

import json
import os
import sqlite3
import sys
from collections import Counter
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

Json = dict[str, Any]

TABLES = """
CREATE TABLE IF NOT EXISTS adds (day TEXT, product_id TEXT, units INTEGER, PRIMARY KEY (day, product_id));
CREATE TABLE IF NOT EXISTS feed AS SELECT '' AS cursor;
"""
ADD = "INSERT INTO adds VALUES (?, ?, ?) ON CONFLICT (day, product_id) DO UPDATE SET units = units + excluded.units"


def read_page(cursor: str) -> Json:
    url = f"{os.environ['CARTBACK_URL']}/v1/admin/events?limit=1000&cursor={cursor}"
    request = Request(url, headers={"Authorization": f"Bearer {os.environ['CARTBACK_KEY']}"})
    try:
        with urlopen(request, timeout=10) as reply:
            page: Json = json.load(reply)
            return page
    except HTTPError as error:
        if error.code != 410 or not cursor:
            raise
        print("Some events expired before they were counted.", file=sys.stderr)
        return read_page("")


def units_added(event: Json) -> Counter[str]:
    """A change of size takes out as many as it puts in, so it adds none."""
    units: Counter[str] = Counter()
    if event["cause"] == "request":
        for change in event["changes"]:
            if "list" not in change:
                units[change["product_id"]] += change["to"] - change["from"]
    return +units


def count_next_page(database: sqlite3.Connection) -> bool:
    """Says whether there was one."""
    with database:
        # A second copy of this program waits here, and then starts from the new cursor.
        database.execute("BEGIN IMMEDIATE")
        (cursor,) = database.execute("SELECT cursor FROM feed").fetchone()
        page = read_page(cursor)
        for event in page["events"]:
            for product_id, units in units_added(event).items():
                database.execute(ADD, (event["at"][:10], product_id, units))
        database.execute("UPDATE feed SET cursor = ?", (page["next_cursor"],))
    return bool(page["events"])


def main() -> None:
    database = sqlite3.connect(sys.argv[1])
    database.executescript(TABLES)
    while count_next_page(database):
        pass
    for row in database.execute("SELECT day, product_id, units FROM adds ORDER BY day, product_id"):
        print(*row)


if __name__ == "__main__":
    main()
