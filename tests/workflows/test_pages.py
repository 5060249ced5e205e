from itertools import combinations

from hypothesis import given

from accounts.models import Agent, Role
from core import exactjson
from tests.support import cast
from tests.support.endpoint import HANG_UP, Raw
from tests.workflows.building import agent_step, call, gate
from tests.workflows.test_properties import graphs
from workflows.language.graph import Graph
from workflows.models import Run, Workflow
from workflows.pages import drawing


@given(graphs(most=12))
def test_no_two_boxes_overlap_and_all_are_inside_the_drawing(steps):
    drawn = drawing.draw(Graph(steps))

    assert all(0 <= node.x <= drawn.width - drawing.WIDTH for node in drawn.nodes)
    assert all(a.y != b.y or abs(a.x - b.x) >= drawing.WIDTH for a, b in combinations(drawn.nodes, 2))


def test_a_runs_page_shows_inputs_outputs_and_attempts_as_text(play, administrator, reviewer, endpoint):
    endpoint.answers["worker"] = iter([Raw(503, b"<b>busy</b>"), {"said": "<i>done</i>"}])
    step = agent_step("a", input={"q": "asked"}, idempotent=True, retry={"backoff_seconds": 0})
    run = play(step, gate("ok"), on_behalf_of="sam")()

    html = administrator.browser.get(run["url"]).text

    for text in [
        "asked",
        "&lt;i&gt;done",
        "Attempt 1",
        "&lt;b&gt;busy",
        "Attempt 2",
        'class="sk-node sk-waiting"',
    ]:
        assert text in html
    assert reviewer.browser.get(run["url"]).status_code == 404
    assert reviewer.browser.post(run["url"], {"cancel": ""}).status_code == 404
    assert (
        "flow"
        in administrator.browser.get("/admin/workflows/run/?state__exact=waiting&q=" + run["id"][:8]).text
    )


def test_a_run_is_started_settled_resumed_and_cancelled_from_the_admin(
    define, administrator, endpoint, background
):
    endpoint.answers |= {"a": HANG_UP, "b": iter([Raw(400), {}])}
    define(call("a"), call("b", body={"n": "{{a.n}}"}), gate("ok"), input_schema={"required": ["x"]})
    browser, url = administrator.browser, Workflow.objects.get().get_absolute_url()
    assert "input.x: This is required." in browser.post(url, {"input": "y: 1", "idempotency_key": "k"}).text
    run_url = browser.post(url, {"input": "x: 1", "idempotency_key": "k"}).url
    assert browser.post(url, {"input": "x: 1", "idempotency_key": "k"}).url == run_url

    def after(**form):
        browser.post(run_url, form)
        background()
        return Run.objects.get().state

    assert after() == after(step="a", resolution="succeeded", result="{oops") == "blocked"
    assert after(step="a", resolution="succeeded", result='{"n": 5}') == "failed"
    assert after(resume="") == "waiting"
    assert after(cancel="") == "cancelled"
    assert endpoint.bodies("b") == [{"n": 5}] * 2


def test_the_admin_form_lists_faults_and_an_editor_cannot_grant_more(define, administrator, reviewer):
    eddie = cast.person("eddie", "finance")
    form = {
        "name": "flow",
        "definition": "steps: [{id: a, type: aproval}]",
        "edit_roles": Role.objects.get(name="finance").pk,
    }
    refused = administrator.browser.post("/admin/workflows/workflow/add/", form).text
    assert "Did you mean &quot;approval&quot;" in refused
    assert "type: aproval" in refused

    administrator.browser.post(
        "/admin/workflows/workflow/add/", form | {"definition": exactjson.dumps({"steps": [gate("a")]})}
    )
    url = f"/admin/workflows/workflow/{Workflow.objects.get().pk}/"
    more = {
        "definition": "steps: [{id: b, type: approval}]",
        "edit_users": reviewer.account.pk,
        "owner": eddie.account.pk,
    }
    assert eddie.browser.post(url + "change/", more).url == url

    assert (Workflow.objects.get().current.number, Workflow.objects.get().owner) == (2, None)
    assert "asks reviewers" in eddie.browser.get(url + "?version=1").text
    assert reviewer.browser.get(url).status_code == 404
    assert reviewer.browser.post(url + "change/", more).status_code in (302, 403)
    assert Workflow.objects.get().current.number == 2


def test_only_the_file_can_use_python_or_the_environment(administrator, apply):
    browser = administrator.browser
    for runs in ["python: os:system", "http: {url: 'https://example.com', headers: {A: 'env:SECRET'}}"]:
        assert (
            "Only the configuration file"
            in browser.post("/admin/tools/tool/add/", {"name": "t", "runs": runs}).text
        )
    from_file = {"http": {"url": "https://example.com", "headers": {"A": "env:SECRET"}}}
    apply({"agents": [{"name": "a", "runs": from_file}]})
    agent = Agent.objects.get()

    form = {"runs": "http: {url: 'https://example.org'}", "description": "New"}
    browser.post(f"/admin/accounts/agent/{agent.pk}/change/", form)
    browser.post("/admin/accounts/agent/", {"action": "rotate_secret", "_selected_action": agent.pk})

    changed = Agent.objects.get()
    assert (changed.description, changed.runs) == ("New", from_file)
    assert changed.signing_secret != agent.signing_secret
    assert changed.signing_secret in browser.get(f"/admin/accounts/agent/{agent.pk}/change/").text
