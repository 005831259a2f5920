"""Requests, their retries and their errors."""

import random
import time
import uuid
from typing import Any
from urllib.parse import quote

import httpx

RETRIED_STATUSES = (429, 502, 503, 504)
LONGEST_PAUSE = 2.0


class YsearchError(Exception):
    """`code` is one of the API's error codes."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def segment(text: str) -> str:
    """Text as one part of a path. Dots too are escaped, or `..` would climb out of it."""
    if not text:
        raise YsearchError("invalid", "a name or a key cannot be empty")
    return quote(text, safe="").replace(".", "%2E")


class Connection:
    def __init__(self, http: httpx.Client, retry_for: float) -> None:
        self.http = http
        self._retry_for = retry_for

    def call(
        self, method: str, path: str, *, retry: bool = True, **request: Any
    ) -> Any:
        """Every attempt has the same idempotency key, so a late one overwrites nothing newer."""
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        deadline, pause = time.monotonic() + self._retry_for * retry, 0.05
        while True:
            try:
                reply = self.http.request(method, path, headers=headers, **request)
            except httpx.TransportError as cause:
                error = YsearchError("unavailable", f"{self.http.base_url}: {cause}")
            else:
                if reply.is_success:
                    return reply.json()
                error = _error_of(reply)
                if reply.status_code not in RETRIED_STATUSES:
                    raise error
                if (asked := reply.headers.get("Retry-After", "")).isdigit():
                    pause = max(pause, int(asked))
            if time.monotonic() + pause > deadline:
                raise error
            time.sleep(pause * random.uniform(1, 1.5))
            pause = min(2 * pause, LONGEST_PAUSE)


def _error_of(reply: httpx.Response) -> YsearchError:
    try:
        error = reply.json()["error"]
        return YsearchError(error["code"], error["message"])
    except (ValueError, KeyError, TypeError):
        # A proxy answered in the server's place.
        return YsearchError(
            "unavailable", f"HTTP {reply.status_code}: {reply.text[:200]}"
        )
