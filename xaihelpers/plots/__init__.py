"""Plotting functions. Each returns a Matplotlib figure or axes, and does not display it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
