import ast
import asyncio
import importlib
import inspect
import json
import os
import re
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from tests.support.site import ROOT

EXAMPLES = {"langgraph": "langgraph_agent", "openai-agents": "openai_agent", "pydantic-ai": "pydantic_agent"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / f"docs/{page}.md").read_text(), re.DOTALL)


def run_python(block, names):
    result = eval(compile(block, "docs", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def output_of(*words, **options):
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


@pytest.mark.parametrize("page", EXAMPLES)
def test_a_frameworks_page_and_example(desk, later, capsys, page):
    example = importlib.import_module(f"examples.{EXAMPLES[page]}")
    names = {"model": example.model, "refund": example.refund}
    for block in blocks(page, "python"):
        done = later(run_python, block, names)
        desk.approve(amount=60)
        done.result()
    assert capsys.readouterr().out.count("Refunded 60 on A-1042.") == len(blocks(page, "python"))

    printed = later(output_of, sys.executable, example.__file__)
    desk.approve(amount=70)

    assert "Refunded 70 on A-1042." in printed.result()


def test_the_testing_page():
    names = {}

    run_python(blocks("testing", "python")[0], names)

    assert len(names["people"].reviews) == 2


def test_the_mcp_page(desk, later, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{ROOT}/tests/adapters/node_modules/.bin{os.pathsep}{os.environ['PATH']}")
    entry = json.loads(blocks("mcp", "json")[0].replace("/srv/shared", str(tmp_path)))["mcpServers"]["files"]
    entry["env"] = {name: os.environ[name] for name in entry["env"]}

    async def write():
        async with Client(StdioServerParameters(**entry)) as client:
            while (
                await client.call_tool("write_file", {"path": str(tmp_path / "a"), "content": "Hi"})
            ).is_error:
                pass

    done = later(asyncio.run, write())
    desk.approve()
    done.result()

    assert (tmp_path / "a").read_text() == "Hi"


def test_the_claude_code_page(desk, new_site):
    site = new_site().populate()

    printed = output_of("sh", "-ec", blocks("claude-code", "sh")[0], cwd=site.folder, env=site.environment)

    assert all(words in printed for words in ("created agent claude-code", "skey_", "PostToolUseFailure"))


@pytest.mark.parametrize(
    ("command", "edit", "printed"),
    [
        ([sys.executable, "examples/mcp_shop.py"], {"amount": 60}, "Refunded 60"),
        (["sh", "examples/claude_code_call.sh"], {"command": "ls"}, '"updatedInput": {"command": "ls"}'),
        (["sh", "-c", blocks("other-languages", "sh")[0]], {"amount": 60}, "Refunded 60"),
    ],
    ids=["mcp", "claude code", "curl"],
)
def test_the_other_examples(desk, later, monkeypatch, tmp_path, command, edit, printed):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    output = later(output_of, *command, cwd=ROOT)

    desk.approve(**edit)

    assert printed in output.result()
    assert desk.outcomes() == ["succeeded"]
