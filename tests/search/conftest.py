import pytest


@pytest.fixture(autouse=True)
def prompt_indexing(monkeypatch):
    monkeypatch.setattr("marina_engine.indexer._PAUSE_SECONDS", 0.05)
    monkeypatch.setattr("marina_engine.indexer._NEW_TENANT_SECONDS", 0.05)
