"""A pytest plugin that lets the checkout's folder have any name.

The root has an `__init__.py`, so pytest would take it for a package of tests, and import that file under the
folder's name before any test. No name such as `dubio-main` can be imported, and any other but `dubio` makes a
second copy of the package. This is not in a conftest.py: the hooks of the one in `tests/` do not reach the
root, and one in the root would be imported in the same way.
"""

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collect_directory(path, parent):
    return pytest.Dir.from_parent(parent, path=path) if path == parent.config.rootpath else None
