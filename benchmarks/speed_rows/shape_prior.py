"""A contour under a shape prior that was learned from masks alone, on 8 `turntable-cars`.

Ours is the method "manifold" with its defaults, placing included. The peer is ITK's geodesic active
contour with a PCA prior of 5 modes. It works at half size on a colour edge map, and shrinks from
the dilated mean shape, which needs no placing since the cars stand at the centre. Its weights are
the best of 17 settings on training images.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.color import rgb2lab

import shapeprior as sp
from shapeprior.grid.filters import block_mean
from shapeprior.grid.geometry import Array
from shapeprior.shape.distance import signed_distance
from speed_rows import Comparison, Setup, Timing, best_time, mean_dice

TASK, EVERY, MODES = "turntable-cars", 4, 5


def comparisons(setup: Setup) -> Iterator[Comparison]:
    if not setup.has(TASK):
        return
    masks = [sp.read_mask(path) for path in setup.files(TASK, "train", "masks")]
    images = [sp.read_image(path) for path in setup.files(TASK, "test")[::EVERY]]
    truths = setup.files(TASK, "test", "masks")[::EVERY]

    def timing(outline: Callable[[sp.Image], Array]) -> Timing:
        outline(images[0])  # loads and compiles
        seconds, found = best_time(lambda: [outline(image) for image in images], 1)
        return Timing(seconds / len(images), f"Dice {mean_dice(found, truths):.3f}")

    def ours() -> Timing:
        model = sp.learn(masks, network=False, jobs=1)
        return timing(lambda image: model.segment(image).mask)

    peers = {"ITK's PCA shape prior": lambda: timing(itk_contour(masks))}
    yield Comparison(f"A contour under a shape prior, `{TASK}`", ours, peers)


def itk_contour(masks: list[sp.Image]) -> Callable[[sp.Image], Array]:
    import itk

    def picture(values: Array) -> Any:
        return itk.image_from_array(np.ascontiguousarray(values, np.float32))

    def vector(numbers: Any) -> Any:
        return itk.OptimizerParameters[itk.D]([float(number) for number in numbers])

    kind = itk.Image[itk.F, 2]
    maps = np.array([signed_distance(block_mean(m.array > 0, (2, 2)) > 0.5) for m in masks])
    mean = maps.mean(axis=0)
    _, sizes, modes = np.linalg.svd((maps - mean).reshape(len(maps), -1), full_matrices=False)
    shapes = itk.PCAShapeSignedDistanceFunction[itk.D, 2, kind].New()
    shapes.SetNumberOfPrincipalComponents(MODES)
    shapes.SetMeanImage(picture(mean))
    shapes.SetPrincipalComponentImages([picture(m.reshape(mean.shape)) for m in modes[:MODES]])
    shapes.SetPrincipalComponentStandardDeviations(vector(sizes[:MODES] / np.sqrt(len(maps) - 1)))
    shapes.SetTransform(itk.TranslationTransform[itk.D, 2].New())
    shapes.Initialize()

    def outline(image: sp.Image) -> Array:
        colours = np.moveaxis(rgb2lab(block_mean(image.array, (2, 2)) / 255), -1, 0)
        edges = sum(ndimage.gaussian_gradient_magnitude(plane, 1) ** 2 for plane in colours)
        cost = itk.ShapePriorMAPCostFunction[kind, itk.F].New()
        cost.SetWeights([1.0, 20.0, 1.0, 1.0])
        cost.SetShapeParameterMeans([0.0] * MODES)
        cost.SetShapeParameterStandardDeviations([1.0] * MODES)
        noise = itk.NormalVariateGenerator.New()
        noise.Initialize(20020702)
        search = itk.OnePlusOneEvolutionaryOptimizer.New(Epsilon=1e-6, MaximumIteration=15)
        search.SetNormalVariateGenerator(noise)
        search.SetScales(vector([20] * MODES + [1, 1]))
        search.Initialize(1.05, 1.1, 1.1**-0.25)
        contour = itk.GeodesicActiveContourShapePriorLevelSetImageFilter[kind, kind, itk.F].New(
            Input=picture(signed_distance(mean < 16)),
            FeatureImage=picture(1 / (1 + edges / 4)),
            ShapeFunction=shapes,
            CostFunction=cost,
            Optimizer=search,
            InitialParameters=vector([0] * (MODES + 2)),
            ShapePriorScaling=0.02,
            PropagationScaling=-1.0,
            AdvectionScaling=4.0,
            CurvatureScaling=0.2,
            NumberOfLayers=4,
            MaximumRMSError=0.005,
            NumberOfIterations=400,
        )
        contour.Update()
        phi = itk.array_from_image(contour.GetOutput())
        return 255 * (ndimage.zoom(phi, 2, order=1, mode="nearest", grid_mode=True) < 0)

    return outline
