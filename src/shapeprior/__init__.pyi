from .grid.errors import InputError as InputError
from .grid.image import Image as Image

__version__: str
