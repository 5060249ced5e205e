import pytest


@pytest.fixture
def receivers(apply, endpoint):
    def add(**entries):
        named = [{"name": name, "url": f"{endpoint.url}/{name}"} | entry for name, entry in entries.items()]
        apply({"roles": ["finance"], "receivers": named})

    return add
