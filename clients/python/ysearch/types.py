"""What calls take and give. The keys are those of the HTTP API."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NotRequired, TypedDict

Json = Mapping[str, Any]


class SearchOptions(TypedDict, total=False):
    text: str
    operator: Literal["or", "and"]
    search_fields: list[str]
    filter: str | Json
    vector: Json
    limit: int
    fields: list[str]
    count: bool
    sort: list[str]
    aggregations: Json
    highlight: Json
    explain: bool
    cursor: str
    min_generation: int
    consistency: Literal["strong"]
    at: int | str
    statistics_epoch: int
    timeout: str


class Document(TypedDict):
    key: str
    version: str
    fields: dict[str, Any]


class Hit(Document):
    id: str
    score: float
    highlights: NotRequired[list[dict[str, Any]]]


class SearchReply(TypedDict):
    hits: list[Hit]
    generation: int
    statistics_epoch: int
    exact: bool
    took_ms: float
    total: NotRequired[int]
    cursor: NotRequired[str]
    aggregations: NotRequired[dict[str, Any]]
    stale: NotRequired[str]


class Match(TypedDict):
    campaign: str
    article: str
    version: str
    score: float


class MatchPage(TypedDict):
    matches: list[Match]
    generation: int
    cursor: str


@dataclass
class Written:
    """All batches of a write. Pass `generation` as `min_generation` to read it anywhere."""

    accepted: int = 0
    superseded: int = 0
    generation: int = 0
