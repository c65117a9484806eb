"""Motion correction and blood-free quantification of dynamic brain PET.

The main names are listed in ``__init__.pyi``. Each is imported when it is first used, so that the
command starts quickly.
"""

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
