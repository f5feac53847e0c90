import pytest

from flowless.local.gateway import Gateway
from tests.support.flows import problems_of, write_service
from tests.support.state_world import fault_at, interleave
from tests.support.waiting_flows import DOWN, service
from tests.support.waiting_flows import worlds as worlds
from tests.support.workflows import wait_for

LINK = "{type: signal-link, signal: ok, key: string(body), title: '\"<b>\" + string(body)', choices: {Approve: 'true', Refuse: 'false'}}"
MAIL = "{type: log, name: mail, message: toJson(vars.links)}"
GOT = "{type: log, name: got, message: 'toJson([vars.got])'}"
FORM = [("content-type", "application/x-www-form-urlencoded")]


def mailed(world, process="", more=""):
    links = f"- {{name: links, source: {{type: signal-links}}, process: [{process}]}}\n"
    app = world(service(f"{LINK}, {MAIL}, {more}{wait_for()}, {GOT}") + links, 1)
    app.settle(60)
    return app, app.said("mail")[0]


def visit(app, link, method="POST", body=b"confirm=yes"):
    path = link.removeprefix("http://localhost")
    return Gateway(app, app.services[0]).request(method, path, FORM, body if method == "POST" else b"")


def test_a_scanner_decides_nothing_and_a_person_decides_once(world):
    app, links = mailed(world)
    for link in links.values():
        page = visit(app, link, "GET")
        assert (page.status, b"<h1>&lt;b&gt;1</h1>" in page.body, b"<button" in page.body) == (
            200,
            True,
            True,
        )
        assert (visit(app, link, "HEAD").status, visit(app, link, body=b"").status) == (200, 200)
    app.settle(60)
    assert app.said("got") == []
    assert b"recorded: Refuse" in visit(app, links["Refuse"]).body
    assert [visit(app, link).status for link in links.values()] == [410, 410]
    app.settle(60)
    assert (app.said("got"), app.start("work", 1).outcome) == ([[False]], "parked")


def test_a_link_cannot_be_altered_and_expires_with_the_wait(world):
    app, links = mailed(world)
    link = links["Approve"]
    for wrong in (
        link[:-1],
        link[:-1] + "01"[link[-1] == "0"],
        link[:-32],
        link + "%C3%A9",
        link + "a" * 5000,
    ):
        assert visit(app, wrong).status == 404
    app.settle()
    assert b"has expired" in visit(app, link).body


def test_a_retry_makes_the_same_links(world):
    app, links = mailed(world, more=f"{DOWN}, ")
    assert app.said("mail")[1] == links


def test_the_flow_can_refuse_an_answer(world):
    app, links = mailed(world, "{type: validate, rules: [{expr: 'vars.choice == \"Approve\" && body'}]}")
    assert [visit(app, links[name]).status for name in ("Refuse", "Approve")] == [403, 200]


@pytest.mark.parametrize("seed", range(4))
def test_of_two_answers_at_once_one_counts(world, seed):
    app, links = mailed(world)
    pages = interleave(seed, *(lambda link=link: visit(app, link) for link in links.values()))
    app.settle(60)
    assert sorted(page.status for page in pages) == [200, 410]
    assert app.said("got") == [[pages[0].status == 200]]


@pytest.mark.parametrize("position", range(6))
def test_an_answer_that_crashes_can_be_given_again(world, position):
    app, links = mailed(world)
    with fault_at(position, "crash after"):
        assert visit(app, links["Approve"]).status == 500
    visit(app, links["Approve"])
    app.settle(60)
    assert (app.said("got"), app.start("work", 1).outcome) == ([[True]], "parked")


def test_links_need_a_flow_that_serves_them(tmp_path):
    assert "type: signal-links" in str(problems_of(write_service(tmp_path, service(f"{LINK}, {wait_for()}"))))
