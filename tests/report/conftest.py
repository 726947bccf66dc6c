import sys

import pytest


@pytest.fixture
def no_charts(monkeypatch):
    """Pages are made as without matplotlib, which is much quicker."""
    monkeypatch.setitem(sys.modules, "matplotlib", None)
