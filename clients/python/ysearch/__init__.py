"""A client for ysearch's HTTP API."""

from .client import Client
from .connection import YsearchError
from .namespace import Namespace
from .types import Hit, Match, MatchPage, SearchOptions, SearchReply, Written

__all__ = [
    "Client",
    "Hit",
    "Match",
    "MatchPage",
    "Namespace",
    "SearchOptions",
    "SearchReply",
    "Written",
    "YsearchError",
]
