"""The MCP conformance suite, directly and through the gateway: python -m benchmarks.conformance

It needs Node.js 22 or later, and `npm ci` in tests/adapters. It lists each check that ends differently.
"""

import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL

from benchmarks import harness
from tests.support.waiting import free_port, is_listening, until

SUITE = "@modelcontextprotocol/conformance@0.1.16"
HERE = Path(__file__).parent
EVERYTHING = Path("tests/adapters/everything.mjs")
POLICY = {"rules": [{"name": "all", "tools": ["*"], "effect": "allow"}]}


def with_key(port, key):
    """The suite cannot send a key, so this relay adds one to each request. Returns its own port."""
    listener = socket.create_server(("127.0.0.1", 0))
    line = rb"\1Authorization: Bearer %s\r\n" % key.encode()

    def copy(source, target):
        with suppress(OSError), target:
            while data := source.recv(65536):
                target.sendall(re.sub(rb"\A([A-Z]+ /\S* HTTP/1.1\r\n)", line, data))
            target.shutdown(socket.SHUT_RDWR)

    def serve():
        while client := listener.accept()[0]:
            server = socket.create_connection(("127.0.0.1", port))
            for pair in ((client, server), (server, client)):
                threading.Thread(target=copy, args=pair, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]


def checks(url):
    with tempfile.TemporaryDirectory() as folder:
        command = ["npx", "--yes", SUITE, "server", "--url", url, "--suite", "all", "--output-dir", folder]
        done = subprocess.run(command, capture_output=True, text=True, cwd=folder)
        found = {
            (re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name), check["id"]): check["status"]
            for file in Path(folder).glob("*/checks.json")
            for check in json.loads(file.read_text())
            if check["status"] != "INFO"
        }
    assert found, done.stderr[-1000:]
    return found


def compare(label, command):
    upstream = subprocess.Popen([*command, str(port := free_port())], stdout=DEVNULL, stderr=DEVNULL)
    try:
        until(lambda: is_listening(port))
        server = {"name": "upstream", "url": f"http://127.0.0.1:{port}/mcp", "agents": ["support-bot"]}
        with harness.site(postgres=False) as site:
            site.populate(mcp_servers=[server], policy=POLICY).start()
            direct = checks(server["url"])
            through = checks(f"http://127.0.0.1:{with_key(site.port, site.keys['support-bot'])}/mcp/upstream")
    finally:
        upstream.kill()
    print(f"{label}: directly {dict(Counter(direct.values()))}, through {dict(Counter(through.values()))}")
    for each in sorted(direct.keys() | through.keys()):
        if direct.get(each) != through.get(each):
            print(f"  {' '.join(each)}: {direct.get(each)} directly, {through.get(each)} through the gateway")


compare("The suite's own tools", [sys.executable, HERE / "upstream.py"])
compare("server-everything", ["node", EVERYTHING])
