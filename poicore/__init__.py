"""A workbench for next-POI recommendation research. __init__.pyi and docs/interface.md list what is public."""

import lazy_loader

from poicore import threads

threads.spin_briefly()

# pandas, torch and matplotlib take seconds to import, so a name is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
