"""Ends flowless/__init__.py in a bundle, where the bytecode of all its other modules is in one file.

Python would otherwise look up and open two files for each module.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader

_ROOT = __file__.removesuffix("flowless/__init__.py")
_FILE = f"{_ROOT}flowless/bytecode.{sys.implementation.cache_tag}"


class _Bytecode(SourceFileLoader):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in _index:
            return None
        source = _ROOT + _index[name][0]
        spec = ModuleSpec(name, cls(name, source), origin=source)
        spec.has_location, spec.cached = True, _FILE
        if source.endswith("/__init__.py"):
            spec.submodule_search_locations = [source.removesuffix("/__init__.py")]
        return spec

    def get_code(self, name):
        _, start, size = _index[name]
        return marshal.loads(os.pread(_descriptor, size, _start + start))


# As with a .pyc file, another version of Python finds none, and compiles the sources.
if os.path.exists(_FILE):
    _descriptor = os.open(_FILE, os.O_RDONLY)
    _start = 4 + int.from_bytes(os.read(_descriptor, 4))
    _index = marshal.loads(os.read(_descriptor, _start - 4))
    sys.meta_path.insert(0, _Bytecode)
