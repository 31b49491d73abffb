"""Features from a pretrained image model, through Transformers."""

import math
import threading
from functools import cache
from typing import Any

import numpy as np

from shapeprior.grid.errors import InputError
from shapeprior.grid.geometry import Array, Grid
from shapeprior.grid.sampling import resample

_PIXELS = 76_000  # that the model sees, whatever the size of the picture
# Pretrained models nearly all expect colours scaled by the statistics of ImageNet.
_MEAN, _SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_loading = threading.Lock()


def fetch_backbone(name: str) -> None:
    """Make a model available by its hub name or folder. Nothing else downloads."""
    _load(name, download=True)


def backbone_features(name: str, values: Array) -> Array:
    """Describe a normalised picture (rows, columns, 1 or 3) on a coarse grid (r, c, features)."""
    with _loading:
        model = _loaded(name)
    import torch

    from shapeprior.appearance.unet import channels_first, one_thread

    grid, cell = Grid.regular(values.shape[:2]), getattr(model.config, "patch_size", 32)
    zoom = math.sqrt(_PIXELS / grid.size)
    larger = grid.resized(tuple(max(round(n * zoom / cell), 2) * cell for n in grid.shape))
    colours = np.clip(0.46 + 0.22 * resample(values, grid, larger), 0, 1)
    with one_thread(), torch.inference_mode():
        maps = model(channels_first(((colours - _MEAN) / _SPREAD)[None])).feature_maps
        cells = maps[-2:][0].shape[2:]
        maps = [torch.nn.functional.adaptive_avg_pool2d(m, cells) for m in maps]
        return torch.cat(maps, dim=1)[0].movedim(0, -1).contiguous().numpy()


@cache
def _loaded(name: str) -> Any:
    return _load(name, download=False)


def _load(name: str, download: bool) -> Any:
    try:
        import transformers
    except ImportError as error:
        raise InputError(
            "A backbone needs Transformers. Install shapeprior with its extra `pretrained`."
        ) from error
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source: dict[str, Any] = {"local_files_only": not download, "trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **source)
        # Deep stages tell what a thing is, and shallow ones where exactly it ends.
        stages = len(config.stage_names)
        config.out_indices = sorted(range(stages - 1, 0, -max(stages // 4, 1))[:4])
        kind: Any = transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]
        return kind.from_pretrained(name, config=config, use_safetensors=True, **source).eval()
    except (OSError, ValueError, KeyError, AttributeError) as error:
        remedy = (
            "Give the hub name or folder of an image backbone, such as facebook/dinov2-small."
            if download
            else "Put its folder back, or fetch it with `hf download NAME`."
        )
        cause = str(error).partition("\n")[0]
        raise InputError(f"The backbone {name} cannot be loaded ({cause}). {remedy}") from error
