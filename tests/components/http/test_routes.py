import itertools
import random

import pytest

import flowless
from flowless.aws.stack import routes
from flowless.aws.stack.builder import Stack
from flowless.compiler.compile import compile_service
from tests.support.commands import command
from tests.support.flows import problems_of, write_service
from tests.support.web import Api, http_flow, payload, write_flows


def named(name, path, *methods):
    return http_flow(payload(f'{{"flow": "{name}", "vars": vars}}'), name=name, path=path, methods=methods)


def served(response):
    if response.status != 200:
        return response.status
    answer = response.json()
    return answer["flow"], {
        k: v for k, v in answer["vars"].items() if k not in ("method", "query", "queryValues")
    }


def stack_of(folder, *flows, **keys):
    stack = Stack(compile_service(write_flows(folder, *flows, **keys)))
    routes.add(stack)
    return stack


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    return Api(
        tmp_path_factory.mktemp("routes"),
        named("home", "/{$}"),
        named("index", "/towns/{$}", "GET"),
        named("town", "/towns/{name}", "GET"),
        named("rename", "/towns/{id}", "PUT"),
        named("new", "/towns/new", "post"),
        named("file", "/files/{rest...}"),
        named("readme", "/files/readme", "GET"),
        named("static", "/static/", "GET"),
    )


@pytest.mark.parametrize(
    ("method", "target", "expected"),
    [
        ("GET", "/", ("home", {})),
        ("GET", "/nowhere", 404),
        ("GET", "/towns/", ("index", {})),
        ("GET", "/towns/San%20Remo", ("town", {"name": "San Remo"})),
        ("GET", "/towns/100%2525", ("town", {"name": "100%25"})),
        ("GET", "/towns/K%C3%B6ln+1", ("town", {"name": "Köln+1"})),
        ("PUT", "/towns/7", ("rename", {"id": "7"})),
        ("POST", "/towns/new", ("new", {})),
        ("GET", "/towns/new", ("town", {"name": "new"})),
        ("GET", "/towns/a/b", 404),
        ("GET", "/Towns/a", 404),
        ("GET", "/files/a/b/c.txt", ("file", {"rest": "a/b/c.txt"})),
        ("GET", "/files/", ("file", {"rest": ""})),
        ("GET", "/files", ("file", {"rest": ""})),
        ("GET", "/files/readme", ("readme", {})),
        ("DELETE", "/files/readme", ("file", {"rest": "readme"})),
        ("GET", "/static/a/b", ("static", {})),
    ],
)
def test_the_most_specific_path_that_takes_the_method_wins(api, method, target, expected):
    assert served(api(method, target)) == expected


def test_a_wrong_method_gets_405_with_the_methods_of_every_flow_there(api):
    answers = [api("DELETE", target) for target in ("/towns/a", "/towns/new", "/static/x")]
    assert [(r.status, r.header("Allow")) for r in answers] == [
        (405, "GET, HEAD, PUT"),
        (405, "GET, HEAD, POST, PUT"),
        (405, "GET, HEAD"),
    ]


def test_get_answers_head(api):
    response = api("HEAD", "/towns/a")
    assert (response.status, response.body) == (200, b"")
    assert int(response.header("content-length")) > 0


@pytest.mark.parametrize("segment", [":id", "<id>", "<int:id>"])
def test_another_frameworks_variable_is_pointed_out(tmp_path, segment):
    done = command("validate", write_flows(tmp_path, http_flow(path=f"/users/{segment}")))
    assert "a variable is written {id}" in done.stdout + done.stderr


def test_leading_slashes_count_as_one(api):
    assert api("GET", "//towns/a").body == api("GET", "/towns/a").body


def test_the_base_path_goes_first(tmp_path):
    connectors = [{"name": "web", "type": "http", "settings": {"basePath": "${P}", "port": 8080}}]
    api = Api(tmp_path, named("a", "/a/{x}"), connectors=connectors, env=[{"name": "P", "default": "/v1/"}])
    assert [served(api("GET", target)) for target in ("/v1/a/1", "/a/1")] == [("a", {"x": "1"}), 404]


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        (("/a/{x}", "GET"), ("/a/{y}", "get", "PUT"), "both take GET"),
        (("/a/",), ("/a/{rest...}",), "both take every method"),
        (("/a/{x}",), ("/{y}/b",), "both match /a/b"),
        (("/a/",), ("/a/{$}",), "cannot tell a path that ends"),
    ],
)
def test_a_clash_names_both_places(tmp_path, first, second, reason):
    [problem] = problems_of(write_flows(tmp_path, named("one", *first), named("two", *second)))
    assert problem.startswith("3:") and "flows.yaml:2:" in problem and 'flow "one"' in problem
    assert reason in problem


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"path": "a"}, 'must start with "/"'),
        ({"path": "/a/{id}.json"}, "whole segment"),
        ({"path": "/a/{x...}/b"}, "only at its end"),
        ({"path": "/a/{proxy+}"}, "{proxy...}"),
        ({"path": "/{x}/{x}"}, "twice"),
        ({"path": "/a//b"}, '"//"'),
        ({"path": "/a b"}, "no route can match"),
        ({"path": "/{__octoStop}"}, "internal"),
        ({"headers": ["__octoStop"]}, "internal"),
        ({"rawBodyVar": "__octoStop"}, "internal"),
        ({"responseHeaders": ["X: y"]}, "name of a header"),
        ({"methods": ["PSOT"]}, "POST"),
        ({"timeout": "2m"}, "29s at most"),
        ({"sse": {"enabled": True}}, '"sse" cannot be served'),
    ],
)
def test_what_cannot_be_served_is_refused(tmp_path, settings, reason):
    [problem] = problems_of(write_flows(tmp_path, http_flow(**settings)))
    assert reason in problem


def matches(pattern, path):
    """The variables, or None. As with Go's redirect, `/a/` also takes `/a`."""
    found, parts, segments = {}, pattern.split("/"), path.split("/")
    if parts[-1] == "{rest...}":
        found["rest"] = "/".join(segments[len(parts) - 1 :])
        parts, segments = parts[:-1], segments[: len(parts) - 1]
    for part, segment in itertools.zip_longest(parts, segments):
        if part and part[0] == "{" and segment:
            found[part[1:-1]] = segment
        elif part != segment:
            return None
    return found


@pytest.mark.parametrize("seed", range(6))
def test_random_routes_match_as_their_sets_of_urls_say(tmp_path, seed):
    pick = random.Random(seed)
    urls = ["/" + "/".join(each) for size in (1, 2, 3, 4) for each in itertools.product("abz", repeat=size)]
    table = {}
    for number in range(14):
        parts = [pick.choice(["a", "b", f"{{v{number}_{i}}}"]) for i in range(pick.randint(1, 3))]
        path = "/" + "/".join(parts + ["{rest...}"] * (len(parts) < 3 and pick.random() < 0.4))
        grown = {**table, f"f{number}": (path, *pick.sample(["GET", "POST", "PUT"], pick.randint(0, 2)))}
        try:
            api = Api(tmp_path, *(named(name, *route) for name, route in grown.items()))
            table = grown
        except flowless.LoadError:
            continue
    assert len(table) > 3

    def breadth(name, url):
        path, *methods = table[name]
        found = matches(path, url)
        return (
            "rest" in found,
            found.get("rest") != "",
            sum(matches(path, u) is not None for u in urls),
            not methods,
        )

    for url, method in itertools.product(urls, ["GET", "POST", "PUT"]):
        here = [name for name, (path, *_) in table.items() if matches(path, url) is not None]
        takers = [name for name in here if method in table[name][1:] or not table[name][1:]]
        expected = 405 if here else 404
        if takers:
            best = min(takers, key=lambda name: breadth(name, url))
            expected = best, matches(table[best][0], url)
        assert served(api(method, url)) == expected, (table, method, url)


def test_the_stack_has_each_route_and_marks_those_that_run_no_flow(tmp_path):
    connectors = [{"name": "web", "type": "http", "settings": {"cors": {"allowedOrigins": ["*"]}}}]
    stack = stack_of(tmp_path, named("a", "/a/{id}", "POST"), connectors=connectors)
    described = stack.description["routes"]
    assert [(r["method"], r.get("preflight"), r.get("fallback")) for r in described] == [
        ("POST", None, None),
        ("OPTIONS", True, None),
        ("ANY", None, True),
    ]
    assert stack.resources[described[0]["logicalId"]]["Properties"]["RouteKey"] == "POST /a/{id}"
    assert set(stack.outputs) == {"ApiId", "ApiUrl"}


def test_a_route_keeps_its_resource_when_its_flow_or_variable_is_renamed(tmp_path):
    before, after = (stack_of(tmp_path, named(name, f"/a/{{{name}}}", "GET")) for name in ("x", "y"))
    assert [r["logicalId"] for r in before.description["routes"]] == [
        r["logicalId"] for r in after.description["routes"]
    ]


def test_a_large_service_takes_one_route_a_path(tmp_path):
    api = Api(tmp_path, *(named(f"f{n}", f"/p{n}/{{id}}", "GET") for n in range(200)))
    assert sum(len(function.needs.routes.routes) for function in api.service.functions.values()) == 200
    assert [served(api(method, "/p7/1")) for method in ("GET", "PUT")] == [("f7", {"id": "1"}), 405]


@pytest.mark.parametrize(
    ("flow", "problem"),
    [
        ('source: {type: http, settings: {path: "/pay/{method}"}}', "would replace the path's {method}"),
        ("workers: 1, source: {type: http, settings: {path: /in, durable: true}}", "keeps no order"),
    ],
)
def test_a_route_that_would_silently_do_otherwise_is_refused(tmp_path, flow, problem):
    (found,) = problems_of(write_service(tmp_path, f"flows: [{{name: f, {flow}, process: []}}]"))
    assert problem in found
