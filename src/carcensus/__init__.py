"""A census of cars from street photos and video.

Implements Gebru et al., "Fine-Grained Car Detection for Visual Census Estimation" (2017), and
Nafzi et al., "Vehicle Shape and Color Classification Using Convolutional Neural Network" (2019).
"""

import lazy_loader

__version__ = "0.1.0"

# The public names are listed in __init__.pyi and load on first use, so `--help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
