"""Offline log replay for contextual bandits.

The public names are those in __init__.pyi. Each is imported on first use, so that a job loads only what it needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
