"""`mailcall.toml`: its shape, and how it is read."""

from mailcall.config.loading import load_settings

__all__ = ["load_settings"]
