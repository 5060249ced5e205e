from collections.abc import Iterator
from functools import partial
from typing import Any

from core import placeholders, schemas
from core.errors import Fault, Invalid
from tools import runners
from tools.registry import database_urls, tool_named
from tools.runners import email, sql
from workflows.language.graph import Graph, Spec
from workflows.steps import acting
from workflows.steps.base import INPUT, Known, unknown

BUILT_IN: dict[str, Any] = {"sql": sql.SCHEMA, "email": email.SCHEMA}
FIXED_IN_SQL = ("query", "database")


class ToolStep(acting.ActingStep):
    properties = acting.PROPERTIES | {
        "tool_name": {"type": "string", "description": 'sql, email, or the name of a tool that has "runs".'},
        "input": INPUT,
    }
    required = ["tool_name"]

    def check(self, spec: Spec, graph: Graph, known: Known) -> Iterator[Fault]:
        yield from super().check(spec, graph, known)
        name, input = spec.get("tool_name"), spec.get("input", {})
        yield from unknown("tool_name", "callable tool", name, [*BUILT_IN, *known.tools])
        if name in BUILT_IN and isinstance(input, dict):
            # A placeholder's type is known only when it is filled in.
            later = {key for key, value in input.items() if placeholders.PLACEHOLDER.fullmatch(str(value))}
            rules = {
                key: True if key in later else rule for key, rule in BUILT_IN[name]["properties"].items()
            }
            yield from (
                fault.under("input")
                for fault in schemas.faults(input, BUILT_IN[name] | {"properties": rules})
            )
        if name == "sql":
            if not isinstance(input, dict) or "{{" in str(input.get("query")):
                yield Fault(
                    "input.query",
                    "A query cannot hold placeholders.",
                    "Write $1, and give its value in params.",
                )
            else:
                yield from unknown(
                    "input.database", "database", str(input.get("database", "default")), known.databases
                )

    def registered_tool(self, spec: Spec) -> str:
        return spec["tool_name"]

    def describe(self, spec: Spec) -> str:
        said = {"sql": "queries a database", "email": "sends an email"}
        return said.get(spec["tool_name"], f"calls the tool {spec['tool_name']}")

    def tool(self, spec: Spec) -> str:
        return spec["tool_name"]

    def only_reads(self, spec: Spec) -> bool:
        return spec["tool_name"] == "sql"

    def is_gated(self, spec: Spec) -> bool:
        tool = tool_named(spec.get("tool_name", ""))
        return super().is_gated(spec) or bool(tool and tool.requires_approval)

    def max_attempts(self, spec: Spec) -> int:
        # Ten attempts span eight minutes, which outlasts a mail server's restart.
        by_default = spec["tool_name"] == "email" and "max_attempts" not in spec.get("retry", {})
        return 10 if by_default else super().max_attempts(spec)

    def check_input(self, spec: Spec, input: dict[str, Any]) -> None:
        name = spec["tool_name"]
        given = {key: value for key, value in input.items() if key != "feedback"}
        if name in BUILT_IN and (faults := schemas.faults(given, BUILT_IN[name])):
            raise Invalid.listing(faults)
        for key in FIXED_IN_SQL if name == "sql" else ():
            if input.get(key) != spec["input"].get(key):
                raise Invalid.at(key, "Only a query's params can be edited.")

    def target(self, spec: Spec, input: dict[str, Any], *, trusted: bool) -> acting.Target:
        if spec["tool_name"] == "email":
            return acting.Target(email.run, idempotent=False)
        if spec["tool_name"] == "sql":
            url = database_urls()[input.get("database", "default")]
            return acting.Target(partial(sql.run, url), idempotent=True)
        tool = tool_named(spec["tool_name"])
        if not (tool and tool.runs):
            raise Invalid(f'The tool "{spec["tool_name"]}" no longer says how it is called.')
        return acting.Target(partial(runners.run, tool), runners.is_idempotent(tool))
