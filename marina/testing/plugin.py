"""The pytest plugin. Every run of pytest loads it, so it imports the kit only on use."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from marina.testing.workflow import Workflow


@pytest.fixture
def workflow(request: pytest.FixtureRequest) -> "Workflow":
    """Runs Marina's models in memory. Paths start at the test's folder, or at pytest's rootdir."""
    from marina.testing.workflow import Workflow

    return Workflow(folders=(request.path.parent, request.config.rootpath))
