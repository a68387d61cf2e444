"""The provider contract: what any agent must do to behave like the built-in ones.

The checks send real prompts, so a real agent uses its model. They work in scratch folders.

Example:
    ```python
    from langgraph_acp.testing import contract

    result = contract.check("demo", "permissions")
    assert result.outcome == "pass", result.reason
    ```
"""

from .prompts import Prompts
from .suite import CHECKS, Result, check, run

__all__ = ["CHECKS", "Prompts", "Result", "check", "run"]
