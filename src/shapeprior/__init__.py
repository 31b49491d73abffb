"""Learn an object's shapes from a few outlined examples, then outline it in new images."""

import lazy_loader

__version__ = "0.3.1"

# Names load on first use, so that importing the package costs no Numba or scikit-learn start-up.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
