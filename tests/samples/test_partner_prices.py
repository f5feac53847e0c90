"""samples/partner-prices, deployed, with a real PostgreSQL and an XML API behind OAuth2."""

import csv
import io
import json
from decimal import Decimal
from urllib.parse import parse_qs
from xml.etree import ElementTree

import pytest

from tests.runtime.formats.samples import workbook, zipped
from tests.support.aws_stub import Stub
from tests.support.cli import cli
from tests.support.environment import ACCOUNT, ROOT
from tests.support.postgres import Database
from tests.support.waiting import eventually

SAMPLE = ROOT / "samples/partner-prices"
ARTICLES = {"A&1": 1, "Bö": 2, "1003": 3}
PRICES = """<?xml version="1.0" encoding="ISO-8859-1"?>
<prices xmlns="urn:partner">
  <item sku="A&amp;1"><price>12.50</price></item>
  <item sku="Bö"><price>0.10</price></item>
  <item sku="=1+1"><price>on request</price></item>
</prices>""".encode("latin-1")


def catalogue(request):
    if request.path == "/oauth/token":
        is_right = parse_qs(request.body.decode()).get("audience") == ["catalogue"]
        return (
            (200, {}, json.dumps({"access_token": "granted", "expires_in": 3600}))
            if is_right
            else (403, {}, "")
        )
    if (request.headers["authorization"], request.headers["content-type"]) != (
        "Bearer granted",
        "application/xml",
    ):
        return 400, {}, ""
    answer = ElementTree.Element("{urn:catalogue}articles")
    for sku in (each.text for each in ElementTree.fromstring(request.body) if each.text in ARTICLES):
        ElementTree.SubElement(answer, "{urn:catalogue}article", sku=sku, id=str(ARTICLES[sku]))
    return 200, {"Content-Type": "application/xml"}, ElementTree.tostring(answer)


@pytest.mark.slow
def test_both_kinds_of_file_are_loaded_reported_and_moved(ministack):
    db, s3, bucket = Database(), ministack.client("s3"), f"partner-drop-{ACCOUNT}"
    db.query((SAMPLE / "schema.sql").read_text())
    db.query("INSERT INTO prices VALUES (1, 99)")
    s3.create_bucket(Bucket=bucket)
    s3.put_bucket_notification_configuration(
        Bucket=bucket, NotificationConfiguration={"EventBridgeConfiguration": {}}
    )
    for name, value in {"client-secret": "marker-5f1c9e", "database-url": db.dsn()}.items():
        ministack.client("ssm").put_parameter(
            Name=f"/partner-prices/{name}", Value=value, Type="SecureString"
        )

    def keys(prefix):
        return [each["Key"] for each in s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", ())]

    with Stub(catalogue) as api:
        cli("deploy", SAMPLE, "--yes", env={**ministack.env(), "API_URL": api.url}).ok()
        s3.put_object(Bucket=bucket, Key="in/march.zip", Body=zipped({"prices.xml": PRICES}))
        rows = [["SKU", "Price"], [1003, 7.25], ["Z9", 1], ["Total", 8.25]]
        s3.put_object(Bucket=bucket, Key="in/March extra.xlsx", Body=workbook(rows))
        eventually(lambda: keys("in/") == [], 90)

    assert keys("done/") == ["done/March extra.xlsx", "done/march.zip"]
    assert db.query("SELECT * FROM prices ORDER BY 1") == [
        (1, Decimal("12.50")),
        (2, Decimal("0.10")),
        (3, Decimal("7.25")),
    ]
    texts = (s3.get_object(Bucket=bucket, Key=key)["Body"].read().decode() for key in keys("reports/"))
    header = ["sku", "price", "result"]
    assert [list(csv.reader(io.StringIO(text))) for text in texts] == [
        [header, ["1003", "7.25", "loaded"], ["Z9", "1", "unknown SKU"]],
        [
            header,
            ["A&1", "12.50", "loaded"],
            ["Bö", "0.10", "loaded"],
            ["'=1+1", "on request", "not a price"],
        ],
    ]
