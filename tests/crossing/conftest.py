from tests.citizens.conftest import shared_fleet  # noqa: F401
from tests.portal.conftest import prompt_acknowledgements, town  # noqa: F401
