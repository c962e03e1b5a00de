import socket

import pytest

from fedsuite.datasets import official


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home folder, and a closed loopback port in place of the official server."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FEDSUITE_CACHE_DIR", raising=False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setattr(official, "BASE_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}/")
        yield folder
