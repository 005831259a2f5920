"""The calls on one namespace."""

import json
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any, Unpack, cast

from .connection import Connection, YsearchError, segment
from .types import (
    Document,
    Hit,
    Json,
    Match,
    MatchPage,
    SearchOptions,
    SearchReply,
    Written,
)

BATCH_BYTES = 4 << 20
PAGE = 1000


class Namespace:
    def __init__(self, connection: Connection, name: str) -> None:
        self._connection = connection
        self._path = f"/v1/namespaces/{segment(name)}"

    def push(
        self, documents: Iterable[Json], *, batch_bytes: int = BATCH_BYTES
    ) -> Written:
        """Returns once all are published. If a batch is refused, those before it stay."""
        return self._write("/documents", documents, batch_bytes)

    def delete(self, *keys: str) -> Written:
        return _add(Written(), self._call("POST", "/delete", json={"keys": keys}))

    def get(self, key: str) -> Document:
        return cast(Document, self._call("GET", f"/documents/{segment(key)}"))

    def search(
        self, query: str | Json | None = None, **options: Unpack[SearchOptions]
    ) -> SearchReply:
        """`query` has syntax. Give what a person typed as `text`."""
        body = options if query is None else {"query": query, **options}
        return cast(SearchReply, self._call("POST", "/search", content=_encode(body)))

    def scan(
        self, query: str | Json | None = None, **options: Unpack[SearchOptions]
    ) -> Iterator[Hit]:
        """Every hit of one generation. `limit` is the size of a page."""
        options.setdefault("limit", PAGE)
        while True:
            page = self.search(query, **options)
            yield from page["hits"]
            if "cursor" not in page:
                return
            options["cursor"] = page["cursor"]

    def apply_schema(self, schema: Json) -> Json:
        return cast(Json, self._call("PUT", "/schema", json=schema))

    def describe(self) -> Json:
        return cast(Json, self._call("GET", ""))

    def drop(self) -> None:
        # A second attempt could drop a namespace that was made again meanwhile.
        self._call("DELETE", "", retry=False)

    def push_campaigns(self, campaigns: Iterable[Json]) -> Written:
        return self._write("/campaigns", campaigns, BATCH_BYTES)

    def delete_campaign(self, campaign: str) -> Written:
        return _add(Written(), self._call("DELETE", f"/campaigns/{segment(campaign)}"))

    def percolate(self, documents: Iterable[Json]) -> Iterator[Json]:
        for batch in _batches(documents, BATCH_BYTES):
            yield from self._call("POST", "/percolate", content=b"\n".join(batch))[
                "results"
            ]

    def matches(
        self, *, campaign: str | None = None, article: str | None = None
    ) -> Iterator[Match]:
        params = _given(campaign=campaign, article=article, limit=PAGE)
        while True:
            page = self._call("GET", "/matches", params=params)
            yield from page["matches"]
            if "cursor" not in page:
                return
            params["cursor"] = page["cursor"]

    def feed(self, after: str | None = None) -> Iterator[MatchPage]:
        """Pages without end, some empty. Store a page's `cursor`, to go on `after` it."""
        while True:
            params = _given(after=after, wait="30s", limit=PAGE)
            page: MatchPage = self._call("GET", "/matches/feed", params=params)
            after = page["cursor"]
            yield page

    def _write(self, path: str, records: Iterable[Json], batch_bytes: int) -> Written:
        written = Written()
        for batch in _batches(records, batch_bytes):
            try:
                _add(written, self._call("POST", path, content=b"\n".join(batch)))
            except YsearchError as error:
                error.add_note(
                    f"The {written.accepted} records before this batch are published."
                )
                raise
        return written

    def _call(self, method: str, path: str, **request: Any) -> Any:
        return self._connection.call(method, self._path + path, **request)


def _add(written: Written, reply: Json) -> Written:
    written.accepted += reply["accepted"]
    written.superseded += reply["superseded"]
    written.generation = max(written.generation, reply.get("generation", 0))
    return written


def _given(**params: str | int | None) -> dict[str, str | int]:
    return {name: value for name, value in params.items() if value is not None}


def _batches(records: Iterable[Json], batch_bytes: int) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for line in map(_encode, records):
        if batch and size + len(line) > batch_bytes:
            yield batch
            batch, size = [], 0
        batch.append(line)
        size += len(line) + 1
    if batch:
        yield batch


def _encode(value: object) -> bytes:
    return json.dumps(
        value, ensure_ascii=False, allow_nan=False, default=_plain
    ).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form")
