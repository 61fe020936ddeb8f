from tests.client.background import (
    background,  # noqa: F401
    client,  # noqa: F401
    network,  # noqa: F401
    remote,  # noqa: F401
    tenant,  # noqa: F401
)
