"""Any text in a template, or joined into markup, comes back from another parser as the same one value."""

import csv
import io
import json
import re
import subprocess
from html.parser import HTMLParser
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree

import pytest

import flowless
from tests.support.aws_stub import Stub
from tests.support.commands import command
from tests.support.environment import needs
from tests.support.flows import problems_of
from tests.support.lambda_events import http_event
from tests.support.lambda_function import LambdaFunction
from tests.support.texts import texts
from tests.support.web import OK, client, http_flow, payload, rest, variable, write_flows

TEXTS = ["", "<b>", '", "role": "admin', "=1+1,Jr", *texts("templates", 150)]


def write(folder, *blocks, files=None, **keys):
    resources = {"templates": [{"resource": name} for name in files or ()]}
    flow = {"name": "f", "process": blocks}
    return write_flows(folder, flow, files=files, **{"resources": resources, **keys})


def template(name, **settings):
    return {"type": "template-resource", "id": name, **settings}


def renderer(folder, name, text, others=None, **settings):
    service = flowless.load(write(folder, template(name, **settings), files={name: text, **(others or {})}))

    def render(body):
        result = service.invoke("f", body)
        return result.error or result.body

    return render


class Page(HTMLParser):
    """Tags with their attributes, and text."""

    def __init__(self, text):
        super().__init__()
        self.items = []
        # As browsers do, before they parse.
        self.feed(text.replace("\r\n", "\n").replace("\r", "\n"))
        self.close()

    def handle_starttag(self, tag, attributes):
        self.items.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.items.append(data)


def rows(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))


def as_cell(text):
    is_number = re.fullmatch(r"[-+]?\d+([.,]\d+)*", text)
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if runs and not is_number else text


SPANS = ["body", "htmlEscape(body)", "templateResource('part.txt')", "[body].map(x, '' + x).join('')"]


@pytest.mark.parametrize("span", SPANS)
def test_html(tmp_path, span):
    page = "<!-- it's @ --><p a=\"@\" b='@' c=@ d>(@)</p><textarea>(@)</textarea>".replace(
        "@", f"{{{{ {span} }}}}"
    )
    render = renderer(tmp_path, "page.html", page, {"part.txt": "{{ body }}"})
    for text in TEXTS:
        attributes = {"a": text, "b": text, "c": text, "d": None}
        assert Page(render(text)).items == [("p", attributes), f"({text})", ("textarea", {}), f"({text})"]


def test_a_link_in_html(tmp_path):
    render = renderer(
        tmp_path, "a.html", '<a href="/u/{{ body }}?q={{ body }}&amp;n=1"><img src="{{ body }}">'
    )
    for text in TEXTS:
        (_, link), (_, image) = Page(render(text)).items
        url = urlsplit(link["href"])
        assert [unquote(segment) for segment in url.path.split("/")] == ["", "u", text]
        assert (parse_qsl(url.query, True), image["src"]) == ([("q", text), ("n", "1")], text)
    for text in ("javascript:alert(1)", " Java\tScript:a", "data:text/html,a"):
        assert 'template "a.html": a link from data is refused' in render(text)


def test_a_script_in_html(tmp_path):
    page = """<script>// it's
    got.push([{{ body }}, "{{ body }}", '{{ body }}', `{{ body }}`, {{ toJson({"a": [body]}) }}.a[0]])</script>
    <b onclick="got.push([{{ body }}, '{{ body }}'])">"""
    render, scripts = renderer(tmp_path, "a.html", page), []
    for text in TEXTS:
        _, script, _, (_, attributes) = Page(render(text)).items
        scripts += [script, attributes["onclick"]]
    program = f"const got = [];\n{';'.join(scripts)};\nconsole.log(JSON.stringify(got))"
    done = subprocess.run([needs("node")], input=program.encode(), capture_output=True, check=True)
    assert json.loads(done.stdout) == [[text] * count for text in TEXTS for count in (5, 2)]


@pytest.mark.parametrize("span", SPANS)
def test_xml(tmp_path, span):
    page = "<?xml version='1.0'?><!-- @ --><a b=\"@\" c='@'><d>@</d><e><![CDATA[]{{ body }}]>]]></e></a>"
    render = renderer(tmp_path, "a.xml", page.replace("@", f"{{{{ {span} }}}}"), {"part.txt": "{{ body }}"})
    for text in filter(None, TEXTS):
        root = ElementTree.fromstring(render(text))
        assert (root.attrib, [child.text or "" for child in root]) == (
            {"b": text, "c": text},
            [text, f"]{text}]>"],
        )
    assert "XML cannot hold the character U+0001" in render("\1")


def test_json(tmp_path):
    text = r"""{"a": "\"{{ body }}", "b": {{ body }}, "c": {{ toJson([body]) }}, "d": {{ "Mr, " + body }},
      "k{{ body }}": "{{ toJson([body]) }}", "e": [{{ [1, 2].map(n, '{"n": "' + body + '"}').join(",") }}]}"""
    render = renderer(tmp_path, "a.json", text)
    for text in TEXTS:
        got = json.loads(render(text))
        assert json.loads(got.pop(f"k{text}")) == [text]
        assert got == {"a": f'"{text}', "b": text, "c": [text], "d": f"Mr, {text}", "e": [{"n": text}] * 2}


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_csv(tmp_path, delimiter):
    lines = """a~b~c\n{{ body }}~"{{ body }}"~x {{ body }}.\n{{ [1].map(n, body + "~z~" + body).join("\\n") }}\n"""
    render = renderer(tmp_path, "a.csv", lines.replace("~", delimiter) + "{{ body }}")
    for text in TEXTS:
        cell = as_cell(text)
        expected = [["a", "b", "c"], [cell, cell, f"x {text}."], [cell, "z", cell], [cell]]
        assert rows(render(text), delimiter) == expected


def test_a_nested_template_is_escaped_for_its_own_type_and_then_for_its_place(tmp_path):
    files = {
        "b.html": '<p title="a">\n{{ body }}.',
        "c.json": '{"c": "{{ body }}"}',
        "d.txt": '"{{ body }}"\n',
    }
    spans = '"{{ templateResource("b.html") }}", "{{ templateResource("c.json").trim() }}"'
    render = renderer(
        tmp_path,
        "a.json",
        f'[{spans}, {{{{ templateResource("c.json") }}}}, "{{{{ templateResource("d.txt") }}}}"]',
        files,
    )
    soap = renderer(
        tmp_path / "x",
        "a.xml",
        '<a><![CDATA[{{ templateResource("b.xml") }}]]></a>',
        {"b.xml": "<b>{{ body }}.</b>"},
    )
    for text in TEXTS:
        page, inner, value, note = json.loads(render(text))
        assert Page(page).items == [("p", {"title": "a"}), f"\n{text}."]
        assert (json.loads(inner), value, note) == ({"c": text}, {"c": text}, f'"{text}"\n')
        assert ElementTree.fromstring(ElementTree.fromstring(soap(text)).text).text == f"{text}."


@pytest.mark.parametrize(
    ("name", "text", "settings", "expected"),
    [
        ("a.html", "{{ raw(body) }}{{ '<br>' }}{{ [1, null] }}", {}, "<&\n<br>[1,null]"),
        ("a.html", "{{ [body].map(x, '<li>' + htmlEscape(x)).join('') }}", {}, "<li>&lt;&amp;\n"),
        ("a.html", r"{{ htmlEscape(body).replace('\n', '<br>') }}", {}, "&lt;&amp;<br>"),
        ("a.html", r"{{ ('<p>' + body).replace('\n', '<br>') }}", {}, "<p>&lt;&amp;&lt;br&gt;"),
        ("a.html", "{{ '<i>%s %.1f'.format([body, 2.0]) }}", {}, "<i>&lt;&amp;\n 2.0"),
        ("a.html", "<h{{ 2 }} style='top: {{ body }}'>", {}, r"<h2 style='top: \3c \26 \a '>"),
        (
            "a.html",
            "<p {{ body }}>",
            {},
            'block "template-resource": template "a.html": data inside a tag must',
        ),
        ("a.html.tmpl", "{{ body }}", {}, "&lt;&amp;\n"),
        ("a.html", "{{ body }}", {"contentType": "text/plain"}, "<&\n"),
        ("a.html", '"{{ body }}"', {"contentType": "application/ld+json"}, '"<&\\n"'),
        ("a.txt", "{{ body }}{{ htmlEscape(body) }}{{ b'a' }}", {}, "<&\n&lt;&amp;\nYQ=="),
        ("a.txt", "{{ ('a' + body).replace('a<', '-').upperAscii().trim() }}", {}, "-&"),
        ("a.xml", "<![CDATA[{{ htmlEscape(body) }}]]>", {}, "<![CDATA[&lt;&amp;\n]]>"),
        (
            "a.json",
            "[{{ 1.5 }}, {{ string(2) }}, {{ true ? 'null' : '1' }}, {{ raw('3') }}]",
            {},
            "[1.5, 2, null, 3]",
        ),
        ("a.json", "[{{ [].map(x, toJson(x)).join(',') }}]", {}, "[]"),
        ("a.csv", r"{{ -1.5 }},{{ dyn('-2') }},=SUM(A{{ 1 }}){{ '\r' }}", {}, "-1.5,-2,=SUM(A1)\r"),
    ],
)
def test_what_the_author_writes_stays_and_nothing_is_escaped_twice(tmp_path, name, text, settings, expected):
    got = renderer(tmp_path, name, text, **settings)("<&\n")
    assert got == expected or (expected.startswith("block") and got.startswith(expected))


def test_a_templates_entry_can_give_its_type(tmp_path):
    resources = {"templates": [{"resource": "page", "contentType": "text/html"}]}
    folder = write(
        tmp_path, payload('[templateResource("page")]'), files={"page": "{{ body }}"}, resources=resources
    )
    assert flowless.load(folder).invoke("f", "<").body == ["&lt;"]


BUILT = {
    "text/html": ('"<p>" + body + "."', lambda text: Page(text).items[1][:-1]),
    "application/soap+xml": (
        "\"<a b='%s'/>\".format([body])",
        lambda text: ElementTree.fromstring(text).get("b"),
    ),
    "application/json": ("""'{"a": "' + body + '"}'""", lambda text: json.loads(text)["a"]),
    "text/csv": ('["a,b", "1,x" + body].join("\\n")', lambda text: rows(text)[1][1][1:]),
    "application/x-www-form-urlencoded": ('"a=" + body + "&b=1"', lambda text: parse_qsl(text, True)[0][1]),
    "application/xml": ('templateResource("untyped")', lambda text: ElementTree.fromstring(text).text or ""),
}


@pytest.mark.parametrize("kind", BUILT)
def test_text_that_a_block_builds_is_escaped_for_the_type_that_it_is_sent_with(tmp_path, kind):
    (value, read), label = BUILT[kind], json.dumps(kind)
    s3 = {"type": "aws-call", "service": "s3", "as": "s3"}
    where = {"Bucket": '"box"', "Key": '"key"'}
    dynamic = rest(
        "rest-dynamic", method='"PUT"', path='""', headers=f'{{"content-type": {label}}}', body=value
    )
    blocks = [
        {"type": "enrich", "body": [rest(method="PUT", headers={"Content-Type": label}, body=value)]},
        {"type": "enrich", "body": [dynamic]},
        {"type": "file-write", "connector": "disk", "path": '"out"', "content": value, "contentType": kind},
        {**s3, "operation": "PutObject", "params": {**where, "Body": value, "ContentType": label}},
        {**s3, "operation": "GetObject", "params": where},
        payload(value, rawBody=True, contentType=kind),
    ]
    if "form" in kind:
        # moto loses the body of an object that is labelled as a form.
        del blocks[3:5]
    with Stub(lambda request: OK) as stub:
        connectors = [*client(stub.url), {"name": "disk", "type": "file", "settings": {"root": "."}}]
        service = flowless.load(
            write(tmp_path, *blocks, files={"untyped": "<a>{{ body }}</a>"}, connectors=connectors)
        )
        for text in TEXTS[:15]:
            result = service.invoke("f", text)
            assert result.error is None
            sent = [(tmp_path / "out").read_bytes(), *(request.body for request in stub.requests[-2:])]
            written = [result.body["rawData"], *map(bytes.decode, sent)]
            written += [] if "form" in kind else [result.vars["s3"]["Body"]]
            assert list(map(read, written)) == [text] * len(written)


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        ("""'{"a": "' + body + '", "n": ' + string(1) + '}'""", '{"a": "\\"<", "n": 1}'),
        ('"[note] " + body', '[note] "<'),
        ('body == "" ? "a" + body : dyn({"a": b"a"})', '{"a":"YQ=="}'),
        ('templateResource("a.xml")', "<a>&quot;&lt;</a>"),
    ],
)
def test_a_body_without_a_type_is_json_only_if_it_looks_like_it(tmp_path, value, sent):
    with Stub(lambda request: OK) as stub:
        block, files = rest(method="PUT", body=value), {"a.xml": "<a>{{ body }}</a>"}
        flowless.load(write(tmp_path, block, files=files, connectors=client(stub.url))).invoke("f", '"<')
    assert stub.requests[0].body.decode() == sent


def page(value):
    return payload(value, rawBody=True, contentType="text/html")


def get(path):
    return rest("rest-dynamic", method='"GET"', path=path)


@pytest.mark.parametrize(
    ("blocks", "files", "warning"),
    [
        (
            [page('"<p>" + body'), page("vars.page"), get('"/u/" + body'), get("vars.next")],
            {"a.html": "{{ body }}"},
            "",
        ),
        (
            [variable("a", "htmlEscape(body)"), page('"<p>" + raw(vars.a)')],
            {"a.csv": '"{{ body + "," }}"'},
            "",
        ),
        (
            [template("b.html", target="a")],
            {"a.html": "\n{{ vars.a }}", "b.html": "b"},
            "a.html:2:3: warning: vars.a is",
        ),
        ([variable("a", "htmlEscape(body)"), page('"<p>" + vars.a')], {}, "vars.a is escaped as data"),
        ([variable("a", '"<p>" + body'), page("vars.a")], {}, "joined into vars.a is not escaped"),
        ([variable("a", '"/u/" + body'), get("vars.a")], {}, "joined into vars.a is not escaped"),
        ([get('body.base + "/u"')], {}, 'a "/" in body.base is escaped'),
        ([get('"/u/" + body.replace(" ", "%20")')], {}, "remove the replace()"),
        ([], {"a.csv": '{{ body.join(",") }}'}, "written as one value"),
        ([], {"a.csv": r'{{ body.join("\n") }}'}, "each of these lines"),
        ([], {"a.json": "[{{ vars.query.n }}]"}, "written as a JSON string"),
        ([template("a")], {"a": "<p>{{ body }}"}, "has no type"),
        ([payload("base64.decode(body)")], {}, "bytes become raw content"),
    ],
)
def test_validate_names_what_escaping_changes(tmp_path, blocks, files, warning):
    folder = write(tmp_path, *blocks, files=files, connectors=client("http://127.0.0.1:9"))
    notices = [str(notice) for notice in flowless.load(folder).service.notices]
    assert [warning in notice for notice in notices] == [True] * bool(warning), notices


@pytest.mark.parametrize("block", [get('{"a": "/u/" + body}["a"]'), page('("<p>" + body).substring(0, 9)')])
def test_text_whose_data_cannot_be_followed_is_refused(tmp_path, block):
    [problem] = problems_of(write(tmp_path, block, connectors=client("http://127.0.0.1:9")))
    assert "data cannot be told from the text around it" in problem


def test_a_list_is_written_to_a_csv_file_as_rows(tmp_path):
    block = {"type": "file-write", "connector": "disk", "path": '"a.csv"'}
    connectors = [{"name": "disk", "type": "file", "settings": {"root": "."}}]
    service = flowless.load(write(tmp_path, block, connectors=connectors))
    assert service.invoke("f", [*({"a": text, "b": -1.5} for text in TEXTS), {"=c": True}]).error is None
    assert rows((tmp_path / "a.csv").read_bytes().decode()) == [
        ["a", "b", "'=c"],
        *([as_cell(text), "-1.5", ""] for text in TEXTS),
        ["", "", "true"],
    ]
    assert "from a list of maps" in service.invoke("f", ["a,b"]).error


def test_the_real_zip_renders_a_template_and_sends_bytes(tmp_path):
    send = rest("rest-dynamic", method='"PUT"', path='"/u/" + body.id', body="base64.decode(body.data)")
    flow = http_flow(
        {"type": "enrich", "body": [send]}, template("a.html", rawBody=True, contentType="text/html")
    )
    with Stub(lambda request: OK) as stub:
        keys = {"connectors": client(stub.url), "resources": {"templates": [{"resource": "a.html"}]}}
        folder = write_flows(tmp_path, flow, files={"a.html": "{{ '<p>%s'.format([body.id]) }}"}, **keys)
        command("build", folder, "--out", tmp_path / "out").ok()
        with LambdaFunction.from_build(tmp_path / "out", "f") as function:
            response = function.invoke(http_event("POST", "/f", {"id": "<?", "data": "/wA="})).response
    assert (response["body"], stub.requests[0].path, stub.requests[0].body) == (
        "<p>&lt;?",
        "/u/%3C%3F",
        b"\xff\0",
    )
