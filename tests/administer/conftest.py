import pytest

from department import Department


@pytest.fixture
def department(simulate):
    """The lab, with users and groups that have names."""
    return Department(simulate("lab"))
