"""One folder for each feature: its definitions, its plan, its run-time code and its local driver.

A folder's `__init__.py` has `DEFINITIONS`, which gives the module of each kind and type. `EXPORTS`, if it
is there, names the modules that other components may import.
"""
