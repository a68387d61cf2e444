"""Test your own graphs with no agent installed. To test a provider, see `contract`."""

from .fake import FakeAgent, override
from .fake_steps import AskPermission, CallTool, Fail

__all__ = ["AskPermission", "CallTool", "Fail", "FakeAgent", "override"]
