"""Small services for the tests of building and deploying."""

import json

from tests.support.commands import command


def http_flow(name="hello", value='"hi"', path=None, **more):
    source = {"type": "http", "settings": {"path": path or f"/{name}", "methods": ["GET"]}}
    process = [{"type": "set-payload", "settings": {"value": f'{{"said": {value}}}'}}]
    return {"name": name, "source": source, "process": process, **more}


def worker_flow(name="worker", subject="work", **more):
    source = {"type": "queue", "settings": {"subject": subject}}
    process = [{"type": "log", "settings": {"message": '"handled " + string(body.n)'}}]
    return {"name": name, "source": source, "process": process, **more}


class Project:
    """A folder with one flow file, and commands run on it in this process."""

    def __init__(self, folder, name="shop"):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.name = name

    def write(self, *flows, **top):
        document = {"service": {"name": self.name}, **top, "flows": flows}
        (self.folder / "flows.yaml").write_text(json.dumps(document, indent=1, ensure_ascii=False), "utf-8")
        return self

    def run(self, *args):
        return command(*args, cwd=self.folder)

    def deploy(self, *args):
        return self.run("deploy", "--yes", "--json", *args)

    def changes(self, *args):
        """The plan's changes, as (action, kind, name, detail)."""
        return [tuple(change.values()) for change in self.run("plan", "--json", *args).ok().json()["changes"]]
