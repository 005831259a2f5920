#!/usr/bin/env python3
"""Build a second corpus, which nothing is tuned on: the sources of Go and Rust from Debian 12.

    make_code_corpus.py OUT.jsonl CACHE_DIR

A document is 20 lines of a file, with the fields that make_corpus.py gives.
"""

from collections.abc import Iterator

from make_corpus import Doc, Packages, write

LINES = 20
LANGUAGES = [("go", "golang-1.19-src", r"\.go$"), ("rust", "rust-src", r"\.rs$")]


def code_corpus(packages: Packages) -> Iterator[Doc]:
    for language, package, pattern in LANGUAGES:
        for path, data in packages.deb(package, pattern):
            name = path.split("/", 4)[-1]
            source = language + ("tests" if "test" in name else "")
            lines = data.decode(errors="replace").splitlines()
            for start in range(0, len(lines), LINES):
                body = " ".join(" ".join(lines[start : start + LINES]).split())
                yield source, f"{name}#{start + 1}", name, body


if __name__ == "__main__":
    write(code_corpus)
