import os

import pytest


def missing(what):
    """Skip the test, or fail it where everything is meant to be installed."""
    if os.environ.get("TRAINDOCK_TEST_REQUIRE_ALL"):
        pytest.fail(what)
    pytest.skip(what)
