"""What an allowed call takes through the gateway: python -m benchmarks.gateway_cost [--postgres]"""

import http.client
import json
from statistics import median

from benchmarks import harness
from benchmarks.fact_cost import ROUNDS, milliseconds
from tests.support.endpoint import Endpoint
from tests.support.mcp_server import McpStandIn

POLICY = {"rules": [{"name": "reading", "tools": ["files.read"], "effect": "allow"}]}


def through_the_api(site, *, reports):
    client = harness.Light(site.port, site.keys["support-bot"])

    def call(number):
        review = client("reviews", {"tool": "files.read", "arguments": {"number": number}, "claim_id": "c"})
        if reports:
            client(f"reviews/{review['id']}/outcome", {"claim_id": "c", "status": "succeeded"})

    return call


def over_mcp(port, path, key=""):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def call(number):
        params = {"name": "read", "arguments": {"number": number}}
        request = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        connection.request("POST", path, json.dumps(request).encode(), headers)
        assert b"Hello" in connection.getresponse().read()

    return call


def main():
    with Endpoint() as endpoint, harness.site(harness.options(__doc__).postgres) as site:
        server = {"name": "files", "url": McpStandIn(endpoint).url, "agents": ["support-bot"]}
        site.populate(mcp_servers=[server], policy=POLICY).start()
        calls = {
            "gateway": over_mcp(site.port, "/mcp/files", site.keys["support-bot"]),
            "upstream": over_mcp(endpoint.server_port, "/mcp"),
            "API, with its outcome": through_the_api(site, reports=True),
            "API, without": through_the_api(site, reports=False),
        }
        rounds = [{name: milliseconds(call) for name, call in calls.items()} for _ in range(ROUNDS + 1)][1:]
    for name in calls:
        print(f"{name}: {median(each[name] for each in rounds):.2f} ms")
    for name in list(calls)[2:]:
        ratio = median((each["gateway"] - each["upstream"]) / each[name] for each in rounds)
        print(f"Less the upstream's time, the gateway takes {ratio:.2f} times the {name}.")


if __name__ == "__main__":
    main()
