"""Follows each guide from an empty folder to its last command, with an emulator in place of AWS."""

import pytest

from tests.support.environment import ACCOUNT, OTHER_ACCOUNT, ROOT, needs
from tests.support.pages import Reader, blocks_of

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
PROFILES = {"storefront": ACCOUNT, "warehouse": OTHER_ACCOUNT, "prod": OTHER_ACCOUNT}


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide(page, tmp_path, ministack):
    needs("curl")
    commands = "".join(text for _, language, text in blocks_of(page) if language == "console")
    assert "$ flowless test" in commands and "$ flowless deploy" in commands

    credentials = tmp_path / "credentials"
    credentials.write_text(
        "".join(
            f"[{name}]\naws_access_key_id = {account}\naws_secret_access_key = test\n"
            for name, account in PROFILES.items()
        )
    )
    # An account of their own, since the guides choose their services' names.
    env = {**ministack.env("555555555555"), "AWS_SHARED_CREDENTIALS_FILE": str(credentials)}
    (tmp_path / "work").mkdir()
    with Reader(tmp_path / "work", env) as reader:
        reader.follow(page)
