"""Files and queries become rows, and rows become the audience of one run."""

from mailcall.sources.audience import Audience, Member, probe

__all__ = ["Audience", "Member", "probe"]
