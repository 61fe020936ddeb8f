from tests.portal.conftest import (
    any_town,  # noqa: F401
    postgresql_fleet,  # noqa: F401
    postgresql_town,  # noqa: F401
    prompt_acknowledgements,  # noqa: F401
    shared_fleet,  # noqa: F401
    town,  # noqa: F401
)
