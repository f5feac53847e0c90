"""The examples of docs/reference/flow-files.md, formats.md and http.md."""

import json
import re

import pytest
import yaml

import flowless
from tests.support.environment import ROOT
from tests.support.flows import write_service

PAGES = "".join(
    (ROOT / f"docs/reference/{name}.md").read_text(encoding="utf-8")
    for name in ("flow-files", "formats", "http")
)
VARIABLES = ["CLIENT_ID", "CLIENT_SECRET", "ERP_KEY", "HOOK_SECRET", "STRIPE_SECRET"]
API = {"baseURL": "https://api.example"}


def examples(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", PAGES)


def example(language, words):
    [found] = [text for text in examples(language) if words in text]
    return found


def service_around(text):
    """An example is a list of blocks, or part of a flow, of a connector's settings or of a file."""
    part = yaml.safe_load(text)
    flow, settings, top = {"name": "f", "process": [{"type": "log"}]}, dict(API), {}
    if isinstance(part, list):
        flow["process"] = part
    else:
        (flow if "source" in part else settings if "auth" in part else top).update(part)
    consumers = [
        {
            "name": name,
            "source": {"type": "queue", "settings": {"subject": name}},
            "process": [{"type": "log"}],
        }
        for name in ("work", "billing")
    ]
    return {
        "service": {"name": "demo"},
        "env": [{"name": name} for name in VARIABLES],
        "connectors": [
            {"name": "drop", "type": "file", "settings": {"root": "s3://acme-drop"}},
            {"name": "crm", "type": "http-client", "settings": settings},
            {"name": "erp", "type": "http-client", "settings": API},
        ],
        "flows": [flow, *consumers],
        **top,
    }


def load(folder, service):
    (folder / "common/alerts").mkdir(parents=True)
    for name in ("crm.yaml", "alerts/alerts.yaml"):
        (folder / "common" / name).write_text("env: []")
    write_service(folder / "shop", yaml.safe_dump(service), **{"pages/order.html": example("html", "raw(")})
    env = dict.fromkeys([*VARIABLES, "CRM_TOKEN"], "a-value") | dict.fromkeys(
        ["CRM_URL", "CATALOG_URL"], API["baseURL"]
    )
    return flowless.load(folder / "shop", env=env)


@pytest.mark.parametrize("text", examples("yaml"), ids=lambda text: " ".join(text.split())[:60])
def test_an_example_loads_without_a_mistake(tmp_path, text):
    load(tmp_path, service_around(text)).close()


def test_the_first_service_quotes_a_price(tmp_path):
    with load(tmp_path, service_around(example("yaml", "name: quote"))) as shop:
        assert shop.invoke("quote", {"qty": 4}, {"sku": "a"}).body == {
            "sku": "a",
            "total": 10,
            "currency": "EUR",
        }
        assert shop.invoke("quote", {}).body["messages"] == ["qty is needed"]


def test_the_template_escapes_data_but_not_its_own_markup(tmp_path):
    service = service_around(example("yaml", "pages/order.html"))
    service["flows"][0]["process"] = [{"type": "template-resource", "id": "order"}]
    with load(tmp_path, service) as shop:
        page = shop.invoke("f", {"name": "<b>", "items": [{"name": "&"}]}, {"footer": "<hr>"}).body
    assert page == "<h1>Hello &lt;b&gt;</h1>\n<ul><li>&amp;</li></ul>\n<hr>\n"


def test_the_xml_becomes_the_json():
    read = flowless.compile_expression('fromXml(body, ["line"])')
    assert read({"body": example("xml", "o:order")}) == json.loads(example("json", "@sku"))
