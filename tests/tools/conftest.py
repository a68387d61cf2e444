import pytest
from langchain_core.tools import tool


@pytest.fixture
def sums():
    """The arguments of each run of `add`."""
    return []


@pytest.fixture
def add(sums):
    @tool
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        sums.append((a, b))
        return a + b

    return add
