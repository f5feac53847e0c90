"""JSON, YAML, env, form and multipart text; signatures and ciphers."""

import json
import random
import re
import uuid

import pytest
import yaml
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305

from flowless import EvaluationError, compile_expression
from flowless.runtime.cel.multipart import decode_parts, encode_parts
from flowless.runtime.values import MAX_JSON_DEPTH, from_json, to_json, to_text

AWKWARD = [
    "",
    "no",
    "1e3",
    "007",
    "0o7",
    "null",
    "a b",
    'q"q',
    "it's",
    "$HOME",
    "a\\n",
    "x\ny\r",
    "#é😀",
    "a&b=c+",
    "...",
]
KEY = "k" * 32


def evaluate(source, body=None):
    return compile_expression(source)({"body": body})


def test_json_keeps_integers_and_writes_whole_numbers_plainly():
    text = '\ufeff {"b": [9007199254740993, 1e3, 10.0, -1e-30, 1e21], "a": "é"}\r\n'
    assert to_json(from_json(text)) == '{"a":"é","b":[9007199254740993,1000,10,-1e-30,1e+21]}'


@pytest.mark.parametrize("text", ["1e999", "[-1e999]", "NaN", "-Infinity", "", "1 2", "{'a': 1}", "9" * 5000])
def test_json_that_cannot_be_held_is_refused(text):
    with pytest.raises(ValueError):
        from_json(text)


def test_json_nesting_is_counted_outside_strings_only():
    rng = random.Random(0)
    for depth in (MAX_JSON_DEPTH, MAX_JSON_DEPTH + 1) * 20:
        value = 1
        for _ in range(depth):
            noise = "".join(rng.choices('[]{}"\\é', k=rng.randint(0, 5)))
            value = rng.choice([[noise, value], {noise: value}])
        if depth <= MAX_JSON_DEPTH:
            assert from_json(json.dumps(value)) == value
        else:
            with pytest.raises(ValueError, match="limit of 256"):
                from_json(json.dumps(value))
    with pytest.raises(ValueError, match="limit of 256"):
        from_json("[" * 1_000_000)


def test_half_a_surrogate_pair_becomes_a_replacement_character():
    rng = random.Random(0)
    for _ in range(500):
        text = '"' + "".join(rng.choices([r"\ud83d", r"\uDE00", r"\\", "ud83d", "a"], k=4)) + '"'
        assert from_json(text) == re.sub("[\ud800-\udfff]", "\ufffd", json.loads(text))
    assert (to_text("a\ud800"), to_json(["\udc00"])) == ("a\ufffd", '["\ufffd"]')


@pytest.mark.parametrize("format", ["Json", "Yaml", "Env", "FormData"])
def test_text_survives_a_round_trip(format):
    data = {f"k{position}": text for position, text in enumerate(AWKWARD)}
    assert evaluate(f"from{format}(to{format}(body))", data) == data


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "toJson({'b': 2.0, 'a': [b'x', duration('90s'), optional.none()]})",
            '{"a":["eA==","90s",null],"b":2}',
        ),
        ("toYaml({'b': [1.0], 'a': 'é'})", "a: é\nb:\n    - 1\n"),
        ("toYaml('text')", "text\n"),
        (
            "fromYaml('[on, 2027-01-02, 0x10, 1e3, ~, \"1\", !!str 2]')",
            ["on", "2027-01-02", 16, 1000, None, "1", "2"],
        ),
        ("fromYaml('a: &x {p: 1, q: 2}\\nb: {<<: *x, q: 3}').b", {"p": 1, "q": 3}),
        ("toEnv({'B': 1.0, 'A': 'x y'})", 'A="x y"\nB=1\n'),
        ("fromEnv('\\ufeff# c\\r\\nexport A=1 # one\\r\\n\\r\\nB=${HOME}')", {"A": "1", "B": "${HOME}"}),
        ("toFormData({'b': [1, true], 'a': 'x y'})", "a=x+y&b=1&b=true"),
        ("fromFormData('a=1&b=&a=2')", {"a": ["1", "2"], "b": ""}),
        (
            "hexEncode(hmacSha256('Jefe', 'what do ya want for nothing?'))",
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
        (
            "hexEncode(hmacSha1(b'Jefe', 'what do ya want for nothing?'))",
            "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79",
        ),
        ("[secureCompare('é', b'é'), secureCompare('a', 'b')]", [True, False]),
    ],
)
def test_known_results(source, expected):
    assert evaluate(source) == expected


@pytest.mark.parametrize(
    ("source", "body", "cause"),
    [
        ("fromJson(body)", "{", "fromJson(): Expecting"),
        ("fromYaml(body)", "a: 1\na: 2", 'line 2: repeated key "a"'),
        ("fromYaml(body)", "&a [*a]", "no finished anchor"),
        ("fromYaml(body)", "[" * 300 + "]" * 300, "limit of 256"),
        (
            "fromYaml(body)",
            "- &a0 x\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("fromYaml(body)", "a\n---\nb", "one document"),
        ("fromEnv(body)", "A=1\n\nnot this", "line 3"),
        ("toEnv(body)", {"A\nB": "1"}, "cannot be the name"),
        ("toFormData(body)", {"a": {}}, '"a" holds a map'),
        ("base64.decode(body)", "a!==", "invalid base64"),
        ("toAes('x', body)", "short", "16, 24 or 32 bytes, not 5"),
        (f"fromChacha(toChacha('x', body), '{KEY}')", "x" * 32, "the key is wrong"),
        ("toMultipart(body, 'b')", {"a": "x\r\n--b\r\n"}, "holds the boundary"),
        ("toMultipart(body)", {"a": {"data": "", "contentType": "a\r\nb: c"}}, "line break"),
        (
            "fromMultipart(body)",
            '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nx',
            "closing boundary",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_input_is_refused_with_its_cause(source, body, cause):
    with pytest.raises(EvaluationError, match=re.escape(cause)):
        evaluate(source, body)


def test_yaml_output_means_the_same_to_an_older_reader():
    assert yaml.safe_load(evaluate("toYaml(body)", AWKWARD)) == AWKWARD


@pytest.mark.parametrize(("name", "cipher"), [("Aes", AESGCM), ("Chacha", ChaCha20Poly1305)])
def test_sealed_data_is_a_fresh_nonce_then_the_ciphertext(name, cipher):
    seal = compile_expression(f"to{name}('secret', '{KEY}')")
    sealed = seal({})
    assert sealed != seal({})
    assert cipher(KEY.encode()).decrypt(sealed[:12], sealed[12:], None) == b"secret"
    assert evaluate(f"string(from{name}(base64.encode(to{name}('é', body)), body))", KEY) == "é"


def test_uuids_are_random_version_4():
    ids = evaluate("lists.range(50).map(i, uuid())")
    assert len(set(ids)) == 50
    assert all(str(uuid.UUID(text, version=4)) == text for text in ids)


def test_a_multipart_body_keeps_binary_files_and_repeated_names():
    body = (
        b'preamble\r\n--b\r\nContent-Disposition: form-data; name="tag"\r\n\r\n\xc3\xa9\r\n--bb\r\n'
        b"--b\r\ncontent-disposition: form-data; name=tag\r\n\r\n\r\n"
        b'--b\r\nContent-Disposition: form-data; name="f"; filename="\xc3\xbc.bin"\r\n'
        b"Content-Type: image/png\r\n\r\n\xff\r\n\r\n\x00\r\n--b--\r\n"
    )
    parts = decode_parts(body, 'multipart/form-data; boundary="b"')
    assert [part["data"] for part in parts["tag"]] == ["é\r\n--bb", ""]
    file = {key: value for key, value in parts["f"].items() if key != "headers"}
    assert file == {
        "name": "f",
        "filename": "ü.bin",
        "contentType": "image/png",
        "encoding": "base64",
        "size": 6,
        "data": "/w0KDQoA",
    }
    assert b"\r\n\r\n\xff\r\n\r\n\x00\r\n--c--" in encode_parts(parts, "c")
    assert evaluate("fromMultipart(toMultipart(body)).f.data", parts) == file["data"]


def test_a_part_name_cannot_add_a_header():
    text = evaluate("toMultipart(multipart().addPart(body, 1.0), 'b')", 'a"\r\nX: y')
    assert text == '--b\r\nContent-Disposition: form-data; name="a%22%0D%0AX: y"\r\n\r\n1\r\n--b--\r\n'
