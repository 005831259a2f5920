"""Runs the Compose file's processes without containers, with its arguments and variables.

It rewrites /etc/hosts and /run, so it needs network and mount namespaces of its own.
"""

import json
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

ROOT = Path(__file__).parent.parent


def output(*command: str | Path, **variables: str) -> str:
    return subprocess.check_output(
        command, text=True, env=os.environ | variables, timeout=120
    )


def main(stack: ExitStack) -> None:
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        raise SystemExit("run this under `unshare --net --mount`")
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    read = [
        "docker-compose",
        "--file",
        f"{ROOT}/deploy/compose.yml",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(output(*read, MINIO_PASSWORD=secrets.token_hex(16)))[
        "services"
    ]
    hosts = (
        f"10.0.0.{number} {name}\n" for number, name in enumerate(services, start=1)
    )
    (folder / "hosts").write_text("".join(hosts))
    output("ip", "link", "set", "lo", "up")
    output("ip", "address", "add", "10.0.0.254/24", "dev", "lo")
    output("mount", "--bind", folder / "hosts", "/etc/hosts")
    output("mount", "--types", "tmpfs", "none", "/run")
    Path("/run/secrets").mkdir()
    Path("/run/secrets/keys").write_text(secrets.token_hex(32))

    def start(name: str) -> None:
        service = services[name]
        (folder / name).mkdir()
        command = (service.get("entrypoint") or ["ysearch"]) + service["command"]
        variables = {"PATH": os.environ["PATH"], "HOME": str(folder)} | service[
            "environment"
        ]
        process = stack.enter_context(
            subprocess.Popen(command, cwd=folder / name, env=variables)
        )
        stack.callback(process.terminate)

    for name in services:
        start(name)
    patiently = [
        "--fail",
        "--silent",
        "--retry",
        "30",
        "--retry-delay",
        "1",
        "--retry-all-errors",
    ]
    for name in services.keys() - {"minio"}:
        output("curl", *patiently, "--noproxy", "*", f"http://{name}:7420/readyz")
    grant = ["--keys-file", "/run/secrets/keys", "--right", "admin", "--namespace", "*"]
    client = {
        "YSEARCH_SERVER": "http://coordinator:7420",
        "YSEARCH_TOKEN": output("ysearch", "token", "create", *grant),
    }
    output("ysearch", "push", "articles", ROOT / "examples/articles.jsonl", **client)
    (folder / "campaigns").write_text('{"id": "c", "query": "paxos"}')
    output("ysearch", "campaign", "push", "articles", folder / "campaigns", **client)
    for command in (
        ["search", "articles", "paxos"],
        ["matches", "articles", "--campaign", "c"],
    ):
        assert "paxos" in output("ysearch", *command, **client), command
    assert "down" not in output("ysearch", "cluster", "status", **client)


with ExitStack() as cleanup:
    main(cleanup)
