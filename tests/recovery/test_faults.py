import pytest

from tests.recovery.suite import MODES, run_suite


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mode", MODES)
def test_jobs_end_as_if_nothing_had_happened(mode, tmp_path_factory):
    kinds = MODES[mode][1]
    # A short name: the path of a Unix socket in it is limited to about 100 characters.
    suite = run_suite(mode, tmp_path_factory.mktemp("f"), count=len(kinds), seed=0)
    assert len(suite.faults) == len(set(kinds))
