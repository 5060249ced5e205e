"""What is probably a mistake in a policy that is valid. None of it stops a policy from being saved."""

import difflib
import fnmatch
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from accounts.models import Agent
from core.display import one_line
from core.errors import Path, suggest
from reviews.policy import paths, versions
from reviews.policy.rules import Policy, Rule
from reviews.policy.shapes import Gap, Recent, Shape
from tools.models import Tool
from tools.registry import AGENT_PREFIX

BUILT_IN_TOOLS = ("http", "sql", "email")
GLOB = re.compile(r"[*?\[]")
ALIKE = 0.8

# Each gives the schemas, by name, of tools that the server runs and that need no registering.
# A pattern stands for tools that are not known yet.
served_tools: list[Callable[[], dict[str, Any]]] = []


def warnings_on(policy: Policy, recent: Recent) -> list[str]:
    return [*versions.approver_shortages(policy), *mistakes_in(policy, recent)]


def mistakes_in(policy: Policy, recent: Recent) -> Iterator[str]:
    """Yield a warning for each name or field that seems to miss."""
    tools = Tool.objects.in_bulk(field_name="name")
    served = {name: schema for source in served_tools for name, schema in source().items()}
    for name, schema in served.items():
        tool = tools.setdefault(name, Tool(name=name))
        tool.schema = tool.schema or schema
    agents = set(Agent.objects.values_list("name", flat=True))
    called = {*tools, *recent.samples}
    callable_names = {*called, *BUILT_IN_TOOLS, *(AGENT_PREFIX + name for name in agents)}
    for rule in policy.rules:
        elsewhere = [name for name in rule.tools or [] if not any(_covers(each, name) for each in served)]
        said = [
            *_missed(elsewhere, callable_names, has_history=bool(recent.samples)),
            *_missed(rule.agents or [], agents | recent.agents, has_history=False),
            *_unseen_results(elsewhere if rule.review_result else [], tools),
            *_missing_fields(rule, sorted(filter(rule.covers_tool, called)), tools, recent),
        ]
        yield from (one_line(f'The rule "{rule.name}" {each}', 600) for each in dict.fromkeys(said))


def _covers(served: str, name: str) -> bool:
    return name == served or (served.endswith("*") and name.startswith(served[:-1]))


def _unseen_results(names: list[str], tools: dict[str, Tool]) -> Iterator[str]:
    for name in names:
        is_own = name in BUILT_IN_TOOLS or name.startswith(AGENT_PREFIX) or GLOB.search(name)
        if not (is_own or (name in tools and tools[name].runs)):
            yield f'has review_result, but the server does not run "{name}", so it never sees the result.'


def _missed(globs: Collection[str], names: Collection[str], *, has_history: bool) -> Iterator[str]:
    """A tool need not be registered, so a name that is like no other says little until there are calls."""
    for glob in globs:
        if glob in names or any(fnmatch.fnmatchcase(name, glob) for name in names):
            continue
        if meant := _nearest(glob, names):
            yield f'names "{glob}", which does not match "{meant}".'
        elif has_history:
            yield f'names "{glob}", which matches no registered tool and no recent call.'


def _nearest(glob: str, names: Collection[str]) -> str | None:
    word = glob.strip().casefold()
    stem = GLOB.split(word)[0]
    # "refnd_*" is compared with the beginning of each name.
    spellings = {name.casefold()[: None if stem == word else len(stem)]: name for name in sorted(names)}
    loose = next((name for name in sorted(names) if fnmatch.fnmatchcase(name.casefold(), word)), None)
    # An agent's own "mail" is no misspelling of the built-in "email".
    spellings = {spelling: name for spelling, name in spellings.items() if name not in BUILT_IN_TOOLS}
    close = difflib.get_close_matches(stem, spellings, n=1, cutoff=ALIKE) if stem else []
    return loose or (spellings[close[0]] if close else None)


def _missing_fields(rule: Rule, covered: list[str], tools: dict[str, Tool], recent: Recent) -> Iterator[str]:
    named = [name for name in rule.tools or [] if not GLOB.search(name)]
    covered = list(dict.fromkeys([*named, *covered]))
    expressions = [rule.when, *([rule.budget.sum, rule.budget.by] if rule.budget else [])]
    for source in (each.source for each in expressions if each):
        for path, is_guarded in paths.reads(source):
            shapes = {
                name: _shape(path[0], tools.get(name), recent.samples.get(name, [])) for name in covered
            }
            gaps = {name: gap for name, shape in shapes.items() if (gap := shape.gap(path[1:]))}
            is_somewhere = any(shape.is_known and name not in gaps for name, shape in shapes.items())
            if is_somewhere or any(name not in gaps for name in named):
                # A condition can tell its tools apart. Otherwise it must hold up for each that it names.
                tells_apart = is_guarded or "tool" in paths.TOKEN.findall(source)
                gaps = {name: gap for name, gap in gaps.items() if name in named and not tells_apart}
            is_doubtful = is_guarded or not (rule.tools or path[0] == "facts")
            if gaps and (said := _wording(path, gaps, shapes, is_doubtful=is_doubtful)):
                yield said


def _shape(root: str | int, tool: Tool | None, samples: list[dict[str, Any]]) -> Shape:
    schema = tool.schema if tool and root == "args" else None
    if root == "facts":
        # A fact is there only if the tool declares it today, whatever recent calls had.
        declared = (tool and tool.facts) or {}
        fetched = [each["facts"] or {} for each in samples]
        examples = [{name: each[name] for name in declared if name in each} for each in fetched]
        return Shape([{"properties": dict.fromkeys(declared, True)}], examples)
    return Shape([schema], [each.get(str(root)) for each in samples], schema)


def _wording(path: Path, gaps: dict[str, Gap], shapes: dict[str, Shape], *, is_doubtful: bool) -> str:
    """`is_doubtful` means that the field may be a rare one, or belong to a tool that is not known yet."""
    depth = max(gap.depth for gap in gaps.values())
    choices = {name for gap in gaps.values() if gap.depth == depth for name in gap.choices}
    word = str(path[depth + 1])
    hint = suggest(word, choices) if choices else ""
    if is_doubtful and not hint.startswith("Did you mean"):
        return ""
    names = ", ".join(f'"{name}"' for name in list(gaps)[:3]) + (" and others" if len(gaps) > 3 else "")
    if path[0] == "facts" and depth == 0:
        lack = f'{names} declares no fact "{word}"'
    elif path[0] != "facts" and all(shapes[name].has_schema for name in gaps):
        lack = f'the schema of {names} has no "{word}"'
    else:
        lack = f'recent calls to {names} have no "{word}"'
    return f"reads {paths.spelled(path)}, but {lack}. {hint}".rstrip()
