from tests.client.background import background, client, network, remote, tenant  # noqa: F401
