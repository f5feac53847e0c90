import pytest

from tests.support.commands import command
from tests.support.environment import ROOT

SAMPLES = ROOT / "samples"
SERVICES = sorted({file.parent for file in SAMPLES.rglob("*.yaml") if ".flowless" not in file.parts})


@pytest.mark.parametrize("folder", SERVICES, ids=lambda folder: str(folder.relative_to(SAMPLES)))
def test_a_sample_passes_its_suites(folder):
    """A sample of several services has a subfolder for each."""
    siblings = [other for other in SERVICES if other.parent == folder.parent != SAMPLES and other != folder]
    done = command("test", folder, "--json", *(word for other in siblings for word in ("--with", other))).ok()
    assert done.json()["totals"]["passed"]
