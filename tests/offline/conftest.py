from tests.portal.conftest import (  # noqa: F401
    any_town,
    postgresql_fleet,
    postgresql_town,
    prompt_acknowledgements,
    shared_fleet,
    town,
)
