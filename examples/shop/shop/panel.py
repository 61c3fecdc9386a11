"""What the panel shows. It is here to explain cartback, and a real shop leaves it out."""

import threading
from collections import defaultdict, deque
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from .client import Json, Refused, cartback

FEED = "/v1/admin/events"
EVENTS_SHOWN = 8


@dataclass
class Figures:
    """For all shoppers, since cartback started."""

    clicks: int
    rows: int
    journal_appends: int
    waiting_carts: int


def figures() -> Figures:
    families = text_string_to_metric_families(cartback.send("GET", "/metrics").data.decode())
    samples = [sample for family in families for sample in family.samples]
    values = {sample.name: int(sample.value) for sample in samples}
    return Figures(
        clicks=sum(int(sample.value) for sample in samples if counts_clicks(sample)),
        rows=values["cartback_rows_written_total"],
        journal_appends=values["cartback_journal_carts_count"],
        waiting_carts=cartback.get("/v1/admin/status")["dirty_carts"],
    )


def counts_clicks(sample: Sample) -> bool:
    return (
        sample.name == "cartback_requests_total"
        and sample.labels["route"].startswith("/v1/carts/")
        and sample.labels["method"] != "GET"
        and sample.labels["status"].startswith("2")
    )


class History:
    """Follows the feed of stored events. Asking for a cart's own history would store it early, and spoil the count."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.path = FEED
        self.latest: defaultdict[str, deque[Json]] = defaultdict(lambda: deque(maxlen=EVENTS_SHOWN))

    def of(self, user_id: str) -> list[Json] | None:
        """None while history is off."""
        with self.lock:
            try:
                while events := self.next_page():
                    for event in events:
                        self.latest[event["user_id"]].appendleft(event)
            except Refused:
                self.path = FEED
                return None
            return list(self.latest[user_id])

    def next_page(self) -> list[Json]:
        page = cartback.get(self.path)
        self.path = f"{FEED}?cursor={page['next_cursor']}"
        events: list[Json] = page["events"]
        return events


history = History()
