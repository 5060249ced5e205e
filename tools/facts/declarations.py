"""The `facts` of a tool, as the configuration file and the admin give them."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from rest_framework import serializers

from core import durations, placeholders
from core.errors import Fault, Invalid, suggest
from core.validation import AnyJSON, Strict, Text, faults_of
from core.variables import ENV_PREFIX
from tools import runners
from tools.runners import http, python

MAX_FACTS = 20
DEFAULT_TIMEOUT = 5
KINDS = ("http", "sql", "python")
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
FIXED_HOST = re.compile(r"https?://[^/?#\\{}]+([/?]|\Z)", re.IGNORECASE)


class Http(http.Settings):
    def validate_url(self, url: str) -> str:
        if not (FIXED_HOST.match(url) or (url.startswith(ENV_PREFIX) and "{{" not in url)):
            raise serializers.ValidationError(
                "Write out the host and port. A placeholder can stand only in the path or the query."
            )
        return url

    def validate_headers(self, headers: dict[str, str]) -> dict[str, str]:
        if any("{{" in value for value in headers.values()):
            raise serializers.ValidationError("A header cannot hold placeholders.")
        return headers


class Sql(Strict):
    query = Text()
    params = serializers.ListField(child=AnyJSON(allow_null=True), required=False)
    database = Text(required=False)

    def validate_query(self, query: str) -> str:
        if placeholders.PLACEHOLDER.search(query):
            raise serializers.ValidationError(
                "A query cannot hold placeholders. Write $1, and give its value in params."
            )
        return query


class Source(Strict):
    http = Http(required=False)
    sql = Sql(required=False)
    python = python.Target(required=False)
    watch = AnyJSON(required=False)
    timeout = AnyJSON(required=False)

    def validate_watch(self, watch: Any) -> Any:
        is_paths = isinstance(watch, list) and all(
            isinstance(path, str) and placeholders.PLACEHOLDER.fullmatch("{{" + path + "}}") for path in watch
        )
        if not (is_paths or isinstance(watch, bool)):
            raise serializers.ValidationError(
                "Expected true, or a list of paths such as [status, payment.refunded]."
            )
        return watch

    def validate_timeout(self, timeout: Any) -> Any:
        try:
            durations.parse(timeout)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return timeout

    def validate(self, source: dict[str, Any]) -> dict[str, Any]:
        if sum(kind in source for kind in KINDS) != 1:
            raise serializers.ValidationError("Give exactly one of http, sql and python.")
        return source


class Facts(serializers.DictField):
    default_error_messages = {"not_a_dict": "Expected each fact's name, with its source under it."}

    def __init__(self, **options: Any) -> None:
        super().__init__(child=Source(), **options)

    def to_internal_value(self, data: Any) -> Any:
        facts = super().to_internal_value(data)
        if len(facts) > MAX_FACTS:
            raise serializers.ValidationError(f"A tool can have {MAX_FACTS} facts at most.")
        names = list(facts)
        faults = {name: list(_faults(name, facts[name], names[:index])) for index, name in enumerate(names)}
        if faults := {name: found for name, found in faults.items() if found}:
            raise serializers.ValidationError(faults)
        return facts or None


def check(data: Any) -> Any:
    try:
        return Facts().run_validation(data)
    except serializers.ValidationError as error:
        raise Invalid.listing(list(faults_of(error.detail))) from None


def unknown_databases(facts: Any, known: Collection[str]) -> Iterator[Fault]:
    for name, source in (facts or {}).items():
        if "sql" in source and (database := database_of(source)) not in known:
            yield Fault(f"{name}.sql", f'There is no database "{database}".', suggest(database, known))


def needs_configuration_file(facts: Any) -> bool:
    return any(map(runners.needs_configuration_file, (facts or {}).values()))


def database_of(source: Mapping[str, Any]) -> str:
    return source["sql"].get("database", "default")


def seconds_for(source: Mapping[str, Any]) -> float:
    return durations.parse(source.get("timeout", DEFAULT_TIMEOUT)).total_seconds()


def template_of(source: Mapping[str, Any]) -> Any:
    """The part of a source that can hold placeholders."""
    return source["http"]["url"] if "http" in source else source.get("sql", {}).get("params", [])


def label_of(source: Mapping[str, Any]) -> str:
    """For people. It omits a URL's path, which can hold a credential."""
    if "http" in source:
        return urlsplit(url := source["http"]["url"]).netloc.rpartition("@")[2] or url
    return f"the database {database_of(source)}" if "sql" in source else source["python"]


def _faults(name: str, source: dict[str, Any], earlier: list[str]) -> Iterator[str]:
    if not NAME.fullmatch(name):
        yield "A fact's name has letters, digits and _, and does not begin with a digit."
    try:
        references = placeholders.references(template_of(source))
    except Invalid as error:
        yield error.detail
        return
    for reference in references:
        match reference.parts:
            case ["facts", other, *_] if other not in earlier:
                yield f'{reference} needs a fact "{other}" that is listed before this one.'
            case ["args" | "facts", _, *_]:
                pass
            case _:
                yield f"{reference} must begin with args. or facts., as in {{{{args.order_id}}}}."
