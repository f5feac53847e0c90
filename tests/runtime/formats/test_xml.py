"""XML in expressions and in files."""

import random
import subprocess
from xml.etree import ElementTree

import pytest
import xmltodict

import flowless
from flowless.runtime.formats import xml_records
from tests.runtime.formats.samples import read
from tests.support.environment import ROOT
from tests.support.flows import run_blocks
from tests.support.texts import texts
from tests.support.tools import python313

TO_XML = flowless.compile_expression("toXml(body)")
FROM_XML = flowless.compile_expression("fromXml(body, vars.lists)")
NIL = 'xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'


def from_xml(text, *lists):
    return FROM_XML({"body": text, "vars": {"lists": list(lists)}})


@pytest.mark.parametrize(
    ("text", "lists", "value"),
    [
        ('<a id="7">\n <b>1</b>\n <b> 2 </b>\n <c/>\n</a>', [], {"@id": "7", "b": ["1", " 2 "], "c": ""}),
        ("<a><b>1</b></a>", ["b"], {"b": ["1"]}),
        ("<a><bs>\n</bs><b>1</b></a>", ["bs/b"], {"bs": {"b": []}, "b": "1"}),
        ("<a><bs><b/></bs></a>", ["bs/b"], {"bs": {"b": [""]}}),
        ('<a u="kg">5</a>', [], {"@u": "kg", "#text": "5"}),
        ("<a> x <b>y</b> z </a>", [], {"b": "y", "#text": "x  z"}),
        ("<a><![CDATA[<&]]>&amp;&#8364;<!-- c --><?p i?></a>", [], "<&&€"),
        ('<s:a xmlns:s="u" xmlns="v" s:id="1"><b/></s:a>', [], {"@id": "1", "b": ""}),
        ('<a><p:b xmlns:p="u">1</p:b><q:b xmlns:q="u">2</q:b></a>', [], {"b": ["1", "2"]}),
        (
            '<a xmlns:p="u"><p:b>1</p:b><b>2</b><c><p:b>3</p:b></c></a>',
            [],
            {"p:b": "1", "b": "2", "c": {"b": "3"}},
        ),
        ('<a xmlns:p="u"><p:b>1</p:b><b>2</b></a>', ["b"], {"p:b": ["1"], "b": ["2"]}),
        ('<a xmlns:p="u" p:id="1" id="2"/>', [], {"@p:id": "1", "@id": "2"}),
        (
            f'<a {NIL}><b i:nil="true"/><c i:nil="false">1</c><d i:nil="1" i:type="x"/></a>',
            [],
            {"b": None, "c": "1", "d": None},
        ),
        ('\ufeff\r\n<?xml version="1.0" encoding="utf-16"?><a>é</a>', [], "é"),
        ('<!DOCTYPE a SYSTEM "missing.dtd"><a>1</a>', [], "1"),
        ('<?xml version="1.0" encoding="ISO-8859-1"?><a>é€</a>'.encode("cp1252"), [], "é€"),
    ],
)
def test_xml_becomes_a_value(text, lists, value):
    if isinstance(text, bytes):
        literal = "".join(f"\\x{byte:02x}" for byte in text)
        assert flowless.compile_expression(f'fromXml(b"{literal}")')() == {"a": value}
    else:
        assert from_xml(text, *lists) == {"a": value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("<a>\n<b>", "line 2: this is not XML: it is cut short"),
        ("\n\n<a>\nR & D</a>", "line 4: this is not XML: not well-formed"),
        ("<a/><a/>", "junk after document element"),
        ('<!DOCTYPE a [<!ENTITY x "y">]><a>&x;</a>', 'the entity "x" is declared'),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "other.txt">]><a>&x;</a>', 'the entity "x" is declared'),
        ('<!DOCTYPE a SYSTEM "missing.dtd"><a>&nbsp;</a>', 'the entity "nbsp" is used'),
        ("<a>" * 101, "nested deeper than the limit of 100"),
    ],
)
def test_bad_xml_names_the_cause(text, cause):
    with pytest.raises(flowless.EvaluationError, match=cause):
        from_xml(text)


def test_a_long_tag_late_in_a_document_is_read_by_lambdas_python():
    """Its expat puts off parsing a tag until much more has come."""
    code = """from flowless.runtime.formats.xml_values import parse_xml
print(len(parse_xml(f"<a><b>{'x' * 5_000_000}</b><c d='{'y' * 300_000}'/></a>")["a"]["c"]["@d"]))"""
    assert subprocess.check_output([python313(), "-c", code], cwd=ROOT, text=True) == "300000\n"


def element(rng, words, depth):
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(words)
    value = {f"@{name}": rng.choice(words) for name in rng.sample("xyé", rng.randrange(3))}
    for name in rng.sample(["a", "b-1", "größe"], rng.randrange(3)):
        value[name] = element(rng, words, depth - 1)
    if rng.random() < 0.5 or not value:
        value["item"] = [element(rng, words, depth - 1) for _ in range(rng.randint(1, 3))]
    return value


@pytest.mark.parametrize("seed", range(4))
def test_a_value_survives_xml_and_another_library_agrees(seed):
    rng, words = random.Random(seed), [text for text in texts(seed, 200) if text.strip(" \t\r\n")]
    for _ in range(50):
        value = {"root": element(rng, words, 4)}
        text = TO_XML({"body": value})
        assert from_xml(text, "item") == value
        assert xmltodict.parse(text, force_list=["item"], strip_whitespace=False) == value


def test_other_values_and_namespaces_are_written():
    value = {
        "s:a": {"@xmlns:s": "u", "@no": None, "s:b": [1, 2.5, 1e-7, True, None], "c": {"@u": 1, "#text": "x"}}
    }
    text = TO_XML({"body": value})
    assert (
        text
        == '<s:a xmlns:s="u"><s:b>1</s:b><s:b>2.5</s:b><s:b>0.0000001</s:b><s:b>true</s:b><s:b/><c u="1">x</c></s:a>'
    )
    assert ElementTree.fromstring(text).tag == "{u}a"


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": 1, "b": 2}, "a map with one key"),
        ({"a": [1, 2]}, "XML has one root"),
        ({"a": {"b><c": 1}}, "cannot be the name"),
        ({"a": {'@x="1" y': 1}}, "cannot be the name"),
        ({"a": {"é b='1'": 1}}, "cannot be the name"),
        ({"a": {"1st": 1}}, "cannot be the name"),
        ({"s:a": 1}, 'needs "@xmlns:s"'),
        ({"a": {"b": [[1]]}}, "holds a list or a map"),
        ({"a": "\x01"}, r"U\+0001"),
    ],
)
def test_what_xml_cannot_hold_is_refused(value, cause):
    with pytest.raises(flowless.EvaluationError, match=cause):
        TO_XML({"body": value})


@pytest.mark.parametrize(
    ("kind", "value", "text"),
    [
        ("application/xml", '"<e>" + toXml({"a": body}) + body + "</e>"', "<e><a>R&amp;D</a>R&amp;D</e>"),
        (
            "application/json",
            '"{\\"x\\": " + toXml({"a": {"@b": body}}) + "}"',
            '{"x": "<a b=\\"R&amp;D\\"/>"}',
        ),
        ("text/csv", '"sep=,\\r\\n" + toCsv([{"a": body, "b": "1,2"}])', 'sep=,\r\na,b\r\nR&D,"1,2"\r\n'),
        ("text/html", '"<pre>" + toXml({"a": 1}) + "</pre>"', "<pre>&lt;a&gt;1&lt;/a&gt;</pre>"),
    ],
)
def test_written_text_is_markup_only_in_its_own_language(tmp_path, kind, value, text):
    block = f"- {{type: set-payload, rawBody: true, contentType: {kind}, value: '{value}'}}"
    assert run_blocks(tmp_path, block, "R&D").body["rawData"] == text


ORDERS = '<x:orders xmlns:x="u">\n<head/>\n<x:order id="1"><order>é</order></x:order><x:order id="2"/>\n</x:orders>'
RECORDS = [{"@id": "1", "order": "é"}, {"@id": "2"}]


@pytest.mark.parametrize(
    "data",
    [
        *(ORDERS.encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        ("<?xml version='1.0' encoding='iso-8859-1'?>\r\n" + ORDERS).encode("latin-1"),
        ('\n <?xml version="1.0" encoding="GB2312"?>' + ORDERS).encode("gb2312"),
        ('<?xml version="1.0" encoding="utf-16"?>' + ORDERS).encode(),
    ],
)
def test_a_file_is_read_in_the_charset_that_it_shows(tmp_path, monkeypatch, data):
    monkeypatch.setattr(xml_records, "BLOCK_CHARS", 3)
    assert read(tmp_path, data, "format: xml, recordPath: order") == RECORDS
    assert read(tmp_path, data, "format: xml") == {"orders": {"head": "", "order": RECORDS}}


@pytest.mark.parametrize(
    ("text", "path", "result"),
    [
        (ORDERS, "/orders/x:order", RECORDS),
        (ORDERS, "order/order", ["é"]),
        ("<orders/>", "order", []),
        ("<a><head><id/></head><orders/></a>", "orders/order", []),
        (ORDERS, "/order", 'has no element at the recordPath "/order"; it has "orders/order/order"'),
        (ORDERS, "orders/Order", "has no element at the recordPath"),
        ("<error>Denied</error>", "orders/order", 'it has "error"'),
        ("<a>\n<b>é</b></a>".encode("cp1252"), "b", "a:2: the text is not UTF-8"),
        ("<a>" * 200, "b", "nested deeper"),
    ],
)
def test_a_record_path_finds_its_elements_or_says_what_there_is(tmp_path, text, path, result):
    found = read(tmp_path, text, f"format: xml, recordPath: '{path}'")
    assert result in found if isinstance(result, str) else found == result
