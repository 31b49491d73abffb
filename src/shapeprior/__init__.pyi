from .cohort.demo import demo as demo
from .cohort.evaluation import Evaluation as Evaluation
from .cohort.evaluation import evaluate as evaluate
from .cohort.learning import learn_files as learn_files
from .cohort.segmenting import segment_files as segment_files
from .files.options import ReadOptions as ReadOptions
from .files.reading import read_image as read_image
from .files.reading import read_mask as read_mask
from .files.writing import write_image as write_image
from .grid.errors import InputError as InputError
from .grid.image import Image as Image
from .model.learning import learn as learn
from .model.model import Model as Model
from .model.model import load_model as load_model
from .model.result import Result as Result

__version__: str
