"""A server, and its list of namespaces."""

import os
import ssl
from typing import Self

import httpx

from .connection import Connection
from .namespace import Namespace


class Client:
    """`url` and `token` default to `YSEARCH_SERVER` and `YSEARCH_TOKEN`. Times are in seconds."""

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        tls: ssl.SSLContext | None = None,
        timeout: float = 120,
        retry_for: float = 30,
    ) -> None:
        token = token or os.environ.get("YSEARCH_TOKEN")
        http = httpx.Client(
            base_url=url or os.environ.get("YSEARCH_SERVER", "http://127.0.0.1:7420"),
            headers={"Authorization": f"Bearer {token.strip()}"} if token else {},
            verify=tls or True,
            timeout=timeout,
        )
        self._connection = Connection(http, retry_for)

    def namespace(self, name: str) -> Namespace:
        return Namespace(self._connection, name)

    def namespaces(self) -> list[str]:
        return [
            it["name"]
            for it in self._connection.call("GET", "/v1/namespaces")["namespaces"]
        ]

    def close(self) -> None:
        self._connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
