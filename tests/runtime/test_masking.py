"""Secrets stay out of logs and error text, and harmless values stay readable."""

import base64
import json
import random
import string
from urllib.parse import quote, quote_plus

import pytest

import flowless
from flowless.runtime.env import redactor
from tests.support.flows import write_service

SECRET = 'Zq7"x\\é/+ &k9Wm2-Lp4_Rt8'


def masking(name, value, **entry):
    return redactor({name: {"key": name, **entry}}, {name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CURRENCY", "EUR"),
        ("PORT", "8080"),
        ("STRICT", "true"),
        ("USE_AUTH", "false"),
        ("RATE", "0.1925"),
        ("WAIT", "1m30s"),
        ("TOKEN_TTL", "3600"),
        ("HOME_REGION", "eu-central-1"),
        ("MODE", "production"),
        ("CRM_URL", "https://crm.example.com:8443/"),
        ("TOPIC", "arn:aws:sns:eu-west-1:111111111111:alerts"),
    ],
)
def test_a_plainly_harmless_value_is_left(name, value):
    assert masking(name, value)(f"got {value}.") == f"got {value}."


@pytest.mark.parametrize(
    ("name", "value", "entry"),
    [
        ("ANYTHING", "hunter2", {}),
        ("ANYTHING", "correcthorse", {}),
        ("CARD", "4111111111111111", {}),
        ("DOOR_PIN", "4711", {}),
        ("X", "4711", {"from": "ssm:/x"}),
        ("X", "4711", {"secret": True}),
        ("X", "written-in-the-file", {"secret": True, "default": "written-in-the-file"}),
        ("HOOK", "https://hooks.example.com/T0/B0", {}),
    ],
)
def test_any_other_given_value_is_masked(name, value, entry):
    assert masking(name, value, **entry)(f"got {value} back") == "got *** back"


@pytest.mark.parametrize(
    "entry", [{"default": "acme-corp"}, {"secret": False}, {"from": "ssm:/x", "secret": False}]
)
def test_a_function_without_secrets_gets_no_masker(entry):
    assert masking("TENANT", "acme-corp", **entry) is str


@pytest.mark.parametrize(
    ("value", "part", "left"),
    [
        ("postgres://app:p%40ssw0rd@db.example.com/orders", "p@ssw0rd", "postgres://db.example.com"),
        (
            "https://hooks.example.com/services/T01/XoXo9Y8zAb",
            "XoXo9Y8zAb",
            "https://hooks.example.com/services",
        ),
        ("host=db password=tiger dbname=orders", "tiger", "orders"),
        ('{"username": "admin", "password": "tiger", "port": 5432}', "tiger", '{"username": "admin", 5432'),
        (
            "-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----\n",
            "kqhkiG9w0BAQEF",
            "-----BEGIN",
        ),
        ("Bearer 9f8e7d6c5b4a", "9f8e7d6c5b4a", "Bearer"),
    ],
)
def test_the_credential_inside_a_value_is_masked_and_its_frame_is_not(value, part, left):
    assert masking("X", value)(f"{left} refused {part}") == f"{left} refused ***"


def test_random_secrets_are_found_in_every_form_whole_or_cut():
    chance = random.Random(6)
    forms = [
        str,
        repr,
        json.dumps,
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False)),
        lambda text: repr(text.encode()),
        lambda text: quote(text, safe=""),
        quote_plus,
        str.upper,
        lambda text: text.encode().hex(),
        lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
        *(
            lambda text, user=user: base64.b64encode(f"{user}:{text}".encode()).decode()
            for user in ("a", "ab", "abc")
        ),
    ]
    for _ in range(150):
        alphabet = string.ascii_letters + string.digits + chance.choice(["", "+/=", " \"'\\&%é\n"])
        secret = "k" + "".join(chance.choices(alphabet, k=chance.randint(20, 150))) + "z"
        redact = masking("X", secret)
        for form in forms:
            shown = form(secret)
            for text in (shown, shown[: chance.randint(18, len(shown))] + "…"):
                masked = redact(f"bad value: {text}")
                assert masked.startswith("bad value: ")
                assert not any(text[at : at + 10] in masked for at in range(len(text) - 9)), (secret, masked)


def test_a_secret_that_follows_a_cut_copy_of_itself_is_masked():
    assert masking("KEY", "sk_live_abcdefghijklmnop")("sk_live_absk_live_abcdefghijklmnop.") == "***."


def test_masking_does_not_tell_a_caller_how_close_a_guess_was():
    redact = masking("KEY", "sk_live_abcdefghijklmnop")
    assert redact("no such key: sk_live_abcX") == redact("no such key: sk_live_XXXX")


SERVICE = """
env: [{name: MARKER}, {name: DOOR_PIN}, {name: CURRENCY}]
connectors: [{name: plain, type: logger, settings: {format: text}}]
flows:
  - name: f
    process:
      - {type: set-payload, settings: {value: '{env.MARKER: [env.MARKER, int(env.DOOR_PIN)], "in": env.CURRENCY}'}}
      - {type: log, settings: {full: true}}
      - {type: log, settings: {full: true, logger: plain}}
      - {type: set-payload, settings: {value: 'vars[env.MARKER]'}}
    error:
      - {type: set-payload, settings: {value: vars.error.message}}
"""


def test_log_lines_stay_json_and_vars_error_is_masked(tmp_path, capfd):
    env = {"MARKER": SECRET, "DOOR_PIN": "471142", "CURRENCY": "EUR"}
    result = flowless.load(write_service(tmp_path, SERVICE), env=env).invoke("f")
    assert result.body.endswith("no such key: ***; vars has no key env.MARKER")
    as_json, as_text = capfd.readouterr().err.splitlines()
    assert json.loads(as_json)["event"]["body"] == {"***": ["***", "***"], "in": "EUR"}
    assert "EUR" in as_text
    assert not any(part in as_json + as_text for part in ("Zq7", "k9Wm2", "471142"))


def test_a_failure_at_wiring_is_masked(tmp_path):
    flows = """
    env: [{name: MARKER}]
    flows: [{name: f, process: [{type: picky, settings: {token: '${MARKER}'}}]}]
    """
    plugin = '''
    from flowless.plugin import Step, block

    @block("picky")
    def picky(token: str) -> Step:
        """Refuses its setting."""
        raise ValueError(f"bad token {token!r}")
    '''
    folder = write_service(tmp_path, flows, **{"plugins/picky.py": plugin})
    with pytest.raises(Exception, match=r"bad token '\*\*\*'"):
        flowless.load(folder, env={"MARKER": SECRET}).invoke("f")
