from tests.portal.conftest import any_town, postgresql_fleet, postgresql_town, shared_fleet, town

__all__ = ["any_town", "postgresql_fleet", "postgresql_town", "shared_fleet", "town"]
