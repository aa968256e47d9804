import pytest


@pytest.fixture
def client(dam):
    """An admin's client of the small dam, with the server's `address`, `token` and `server`."""
    with dam.served() as lent:
        yield lent
