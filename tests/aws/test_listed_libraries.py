"""Which of the libraries in requirements.txt a function gets."""

import zipfile

import pytest

from flowless.aws.bundle.listed import needed
from tests.support.commands import command
from tests.support.flows import write_service

LISTED = [
    "PyYAML>=6",
    "python-slugify",
    "PyJWT",
    "cryptography",
    "pytest",
    "flask",
    "absent-one",
    "Absent_Two==1",
]


@pytest.mark.parametrize(
    ("imports", "expected"),
    [
        (["json", "boto3"], []),
        (["yaml", "yaml.safe_load"], ["PyYAML>=6"]),
        (["slugify.special"], ["python-slugify"]),
        # PyJWT can use cryptography, and has pytest only for its own tests.
        (["jwt"], ["PyJWT", "cryptography"]),
        (["werkzeug.urls"], ["flask"]),
        (["absent_two.part"], ["Absent_Two==1"]),
        (["unheard_of"], ["Absent_Two==1", "absent-one"]),
    ],
)
def test_an_import_needs_the_library_that_gives_it(imports, expected):
    assert sorted(needed(LISTED, imports)) == expected


@pytest.mark.slow
def test_each_bundle_holds_what_its_own_code_imports(tmp_path):
    flows = """
    aws: {events: {level: "off"}}
    flows:
      - {name: titles, process: [{type: python, function: titles.run}]}
      - {name: settings, process: [{type: python, function: settings.run}]}
      - {name: plugged, process: [{type: stamp}]}
    """
    files = {
        "titles.py": "from lib import slugs\ndef run(body): return slugs.slugify(body)",
        "lib/slugs.py": "from slugify import slugify",
        "settings.py": "import importlib, dotenv\ndef run(body): return importlib.import_module('cronsim')",
        "plugins/stamp.py": "import cronsim\nfrom flowless.plugin import block\n@block('stamp')\ndef stamp():\n  'Stamp.'",
        "requirements.txt": "python-slugify\npython-dotenv\ncronsim\npyarrow\n",
    }
    command("build", "--out", "out", cwd=write_service(tmp_path, flows, **files)).ok()
    libraries = {
        flow: {
            name.split("-")[0]
            for name in zipfile.ZipFile(tmp_path / f"out/{flow}.zip").namelist()
            if ".dist-info/" in name
        }
        for flow in ("titles", "settings", "plugged")
    }
    assert libraries == {
        "titles": {"python_slugify", "text_unidecode"},
        "settings": {"python_dotenv", "cronsim"},
        "plugged": {"cronsim"},
    }
