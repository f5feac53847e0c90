"""Labels of charsets are read as browsers read them."""

import codecs

import pytest
import webencodings
from webencodings.labels import LABELS

import flowless
from flowless.runtime.content import to_bytes
from flowless.runtime.formats.charsets import codec_of
from flowless.runtime.http.decoding import decode_body


def test_no_label_means_another_charset_than_in_a_browser():
    same = {"gbk": "gb18030", "utf-16-le": "utf-16", "utf-16-be": "utf-16"}

    def name(codec):
        return same.get(codecs.lookup(codec).name, codecs.lookup(codec).name)

    known = {
        label: codec_of(label) for label, kind in LABELS.items() if codec_of(label) and kind != "replacement"
    }
    assert {label: name(codec) for label, codec in known.items()} == {
        label: name(webencodings.lookup(label).codec_info.name) for label in known
    }
    assert set(LABELS.values()) - set(known) == {"replacement", "x-user-defined"}


@pytest.mark.parametrize(
    "label", ["utf-7", "punycode", "idna", "unicode_escape", "hex", "rot13", "cp037", "binary", "a\0"]
)
def test_what_is_no_charset_counts_as_no_label(label):
    assert codec_of(label) == ""


@pytest.mark.parametrize(
    ("content_type", "data", "text"),
    [
        ("text/plain; charset=ISO-8859-1", b"5 \x80 \x93a\x94 \x81", "5 € “a” \x81"),
        ('text/plain; charset="us-ascii"', b"\xe9", "é"),
        ("text/plain; charset=Shift_JIS", "①髙".encode("cp932"), "①髙"),
        ("text/plain; charset=iso-8859-1", "é".encode("utf-8-sig"), "é"),
        ("text/csv", "é".encode("utf-16"), "é"),
        (
            "text/xml",
            b"<?xml version='1.0' encoding='latin1'?><a>\x80</a>",
            "<?xml version='1.0' encoding='latin1'?><a>€</a>",
        ),
    ],
)
def test_an_answer_has_its_text_and_keeps_its_bytes(content_type, data, text):
    body, is_raw = decode_body(content_type, data, strict=True)
    assert (body["rawData"], is_raw, to_bytes(body)) == (text, True, data)


def test_json_is_read_by_its_label_too():
    assert decode_body("application/json; charset=iso-8859-1", b'"\x80"', strict=True) == ("€", False)


@pytest.mark.parametrize(
    "expression",
    [
        'fromFormData("a=Zo%EB+%80&charset=windows-1252")',
        'fromFormData("_charset_=ISO-8859-1&a=Zo%EB+%80")',
        'fromFormData("a=Zo%EB+%80", "windows-1252")',
        'fromFormData("a=Zo%C3%AB+%E2%82%AC&charset=none")',
    ],
)
def test_a_form_is_read_in_its_charset(expression):
    assert flowless.compile_expression(expression)()["a"] == "Zoë €"
