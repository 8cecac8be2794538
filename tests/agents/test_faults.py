import dataclasses

import pytest

from tests.agents.faults import FAULTS
from tests.support.faults import assert_caught, assert_current


@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_fits_the_source_and_names_a_test(fault):
    assert_current(fault)


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS, ids=str)
def test_the_fault_is_caught(fault, tmp_path):
    assert_caught(fault, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("faulty", ["mask.sum().clip(1)", "undefined", "("])
def test_a_harmless_change_or_a_crash_does_not_count_as_caught(faulty, tmp_path):
    fault = next(fault for fault in FAULTS if "divides by zero" in fault.trap)
    with pytest.raises(AssertionError, match="did not catch"):
        assert_caught(dataclasses.replace(fault, faulty=faulty), tmp_path)
