"""The service's own Python modules and files."""

from flowless.runtime.project import BUNDLE_FOLDER, project_of

__all__ = ["BUNDLE_FOLDER", "project_of"]
