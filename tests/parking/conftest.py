import pytest


@pytest.fixture
def still(simulate):
    """One H100 whose jobs run no kernels."""
    return simulate(text="[gpu 0]\nutilization = 0")
