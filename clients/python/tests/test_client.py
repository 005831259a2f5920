"""Against a `ysearch serve` from the PATH."""

import socket
import subprocess
import tempfile
import unittest
from datetime import date

import httpx
from ysearch import Client, YsearchError
from ysearch.connection import Connection


class ServedTest(unittest.TestCase):
    def setUp(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        data = self.enterContext(tempfile.TemporaryDirectory())
        command = ["ysearch", "serve", "--listen", address, "--data", data]
        server = self.enterContext(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self.addCleanup(server.terminate)
        # The first call is repeated until the server is up.
        self.client = self.enterContext(Client(f"http://{address}"))
        self.books = self.client.namespace("books")

    def test_batches_go_in_and_pages_come_out(self):
        documents = (
            {"id": f"b{n}", "t": "whale", "day": date(2020, 1, 1 + n)}
            for n in range(25)
        )
        written = self.books.push(documents, batch_bytes=200)
        self.assertEqual(written.accepted, 25)
        self.assertGreater(written.generation, 5)
        hits = self.books.scan("whale", filter="day:>=2020-01-06", limit=3)
        self.assertCountEqual(
            [hit["key"] for hit in hits], [f"b{n}" for n in range(5, 25)]
        )
        self.assertEqual(self.client.namespaces(), ["books"])

    def test_a_key_stays_one_part_of_the_path(self):
        keys = ["..", "a/b?c#d", "100%", "é "]
        self.books.push({"id": key} for key in keys)
        self.assertEqual([self.books.get(key)["key"] for key in keys], keys)
        self.books.delete("..")
        with self.assertRaises(YsearchError) as raised:
            self.books.get("..")
        self.assertEqual(raised.exception.code, "not_found")

    def test_the_feed_goes_on_after_a_stored_cursor(self):
        self.books.push([{"id": "old", "t": "whale"}])
        self.books.push_campaigns([{"id": "c", "query": "whale"}])
        cursor = None
        for key in ["a", "b"]:
            self.books.push([{"id": key, "t": "whale"}])
            page = next(page for page in self.books.feed(cursor) if page["matches"])
            self.assertEqual([match["article"] for match in page["matches"]], [key])
            cursor = page["cursor"]
        articles = [match["article"] for match in self.books.matches(campaign="c")]
        self.assertCountEqual(articles, ["old", "a", "b"])


class RetryTest(unittest.TestCase):
    def test_attempts_share_an_idempotency_key_and_stop_at_a_refusal(self):
        statuses, keys = [503, 429, 400, 200], []

        def answer(request):
            keys.append(request.headers["Idempotency-Key"])
            return httpx.Response(
                statuses.pop(0), json={"error": {"code": "c", "message": "m"}}
            )

        http = httpx.Client(
            base_url="http://localhost", transport=httpx.MockTransport(answer)
        )
        with self.assertRaises(YsearchError):
            Connection(http, retry_for=30).call("POST", "/")
        self.assertEqual(keys, keys[:1] * 3)
