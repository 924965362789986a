"""Transforms and grids give torchvision's pixels, and the random ones draw from the right ranges."""

import pickle

import numpy as np
import pytest
from PIL import Image

import minigrad as mg
from minigrad import vision
from minigrad.vision import transforms as T
from minigrad.vision.transforms import v2

PIXELS = np.random.default_rng(0).integers(256, size=(11, 14, 3), dtype=np.uint8)
IMAGE = Image.fromarray(PIXELS)

# Each gets a library's transforms, and an image.
CASES = {
    "resize": lambda T, x: T.Resize(7)(x),
    "resize both": lambda T, x: T.Resize((20, 5), Image.BICUBIC)(x),
    "resize nearest": lambda T, x: T.Resize([9], T.InterpolationMode.NEAREST, max_size=10)(x),
    "center crop": lambda T, x: T.CenterCrop((4, 9))(x),
    "center crop outside": lambda T, x: T.CenterCrop((14, 7))(x),
    "pad": lambda T, x: T.Pad((1, 2, 3, 4), 1)(x),
    **{f"pad {mode}": lambda T, x, m=mode: T.Pad((3, 2), 0, m)(x) for mode in ("edge", "reflect", "symmetric")},
    "flips": lambda T, x: T.Compose([T.RandomHorizontalFlip(1), T.RandomApply([T.RandomVerticalFlip(1)], 1)])(x),
    "grey": lambda T, x: T.Grayscale(3)(x),
    "resized crop": lambda T, x: T.functional.resized_crop(x, 2, -1, 5, 8, [6, 6]),
    "no crop fits": lambda T, x: T.RandomResizedCrop(6, (2, 3), (0.5, 0.6))(x),
    "rotate": lambda T, x: T.RandomRotation((33, 33), center=[4, 6], fill=1)(x),
    "affine": lambda T, x: T.functional.affine(x, 20, [1, -2], 1.2, [10, 5], T.InterpolationMode.BILINEAR, [1, 0, 1]),
    "random affine": lambda T, x: T.RandomAffine((17, 17), None, (0.9, 0.9), (5, 5, 8, 8))(x),
    "blur": lambda T, x: T.GaussianBlur((3, 5), 1.5)(x),
    **{
        name: lambda T, x, n=name: T.ColorJitter(**{n: (1.4, 1.4)})(x)
        for name in ("brightness", "contrast", "saturation")
    },
    "hue": lambda T, x: T.ColorJitter(hue=(-0.3, -0.3))(x),
}


@pytest.mark.parametrize("kind", ["image", "floats", "bytes"])
@pytest.mark.parametrize("case", CASES)
def test_a_transform_matches_torchvision(torchvision, case, kind):
    results = []
    for transforms in T, torchvision.transforms:
        convert = {"image": lambda x: x, "floats": transforms.ToTensor(), "bytes": transforms.PILToTensor()}[kind]
        result = CASES[case](transforms, convert(IMAGE))
        assert isinstance(result, Image.Image) == (kind == "image")
        results.append(np.asarray(result if kind == "image" else result.numpy()))
    ours, theirs = results
    assert ours.dtype == theirs.dtype
    # In a tensor of bytes, a number that is half way between two levels may round to either.
    np.testing.assert_allclose(
        ours.astype(float), theirs, atol={"image": 0, "floats": 1e-5, "bytes": 1}[kind], strict=False
    )
    assert ours.shape == theirs.shape


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "1", "F", "I"])
def test_conversions_match_torchvision(torchvision, mode):
    ours, theirs = (each.ToTensor()(IMAGE.convert(mode)) for each in (T, torchvision.transforms))
    np.testing.assert_array_equal(ours.numpy(), theirs.numpy(), strict=True)
    if mode != "F":
        assert T.ToPILImage()(ours) == torchvision.transforms.ToPILImage()(theirs)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((5, 1, 4, 3), dict(nrow=3, pad_value=0.5)),
        ((2, 3, 4, 3), dict(padding=0, normalize=True)),
        ((3, 3, 2, 2), dict(normalize=True, scale_each=True)),
        ((4, 3), dict(normalize=True, value_range=(-1, 1))),
    ],
)
def test_grids_and_saved_images_match_torchvision(torch, torchvision, shape, options, tmp_path):
    images = np.random.default_rng(0).standard_normal(shape).astype("float32")
    grids = []
    for lib, utils in (mg, vision.utils), (torch, torchvision.utils):
        grids.append(utils.make_grid(lib.tensor(images), **options).numpy())
        utils.save_image(lib.tensor(images), tmp_path / f"{lib.__name__}.png", **options)
    np.testing.assert_allclose(*grids, atol=1e-6, strict=True)
    with Image.open(tmp_path / "minigrad.png") as ours, Image.open(tmp_path / "torch.png") as theirs:
        np.testing.assert_array_equal(ours, theirs)


def test_the_usual_pipeline_pickles_and_gives_tensors_on_the_host():
    expected = (PIXELS.transpose(2, 0, 1) / 255 - np.reshape([0.1, 0.2, 0.3], (3, 1, 1))) / 0.5
    for start in [T.ToTensor()], [v2.ToImage(), v2.ToDtype(mg.float32, scale=True)]:
        pipeline = T.Compose([*start, T.Normalize((0.1, 0.2, 0.3), (0.5,))])
        result = pickle.loads(pickle.dumps(pipeline))(IMAGE)
        assert result.device == "cpu" and result.dtype == mg.float32
        np.testing.assert_allclose(result, expected, atol=1e-6)


def test_random_crops_reach_every_place_and_follow_the_seed():
    x, crop = mg.arange(1, 5, device="cpu").reshape(1, 2, 2), T.RandomCrop(2, padding=1)
    first = [crop(x).tolist() for _ in range(100)]
    mg.manual_seed(0)
    assert [crop(x).tolist() for _ in range(100)] == first and len(set(map(str, first))) == 9


def test_random_choices_keep_to_their_ranges():
    x = mg.full((1, 40, 40), 0.5, device="cpu")
    boxes = np.array([T.RandomResizedCrop.get_params(x, (0.2, 0.4), (1, 2)) for _ in range(200)])
    areas, ratios = boxes[:, 2] * boxes[:, 3] / 1600, boxes[:, 3] / boxes[:, 2]
    factors = [2 * T.ColorJitter(0.4)(x).max().item() for _ in range(200)]
    erased = [(T.RandomErasing(1, (0.2, 0.4))(x) == 0).float().mean().item() for _ in range(200)]
    for drawn, bounds in (areas, (0.2, 0.4)), (ratios, (1, 2)), (factors, (0.6, 1.4)), (erased, (0.2, 0.4)):
        np.testing.assert_allclose([min(drawn), max(drawn)], bounds, rtol=0.07)
    assert sum(T.RandomHorizontalFlip(0.25)(x) is not x for _ in range(400)) == pytest.approx(100, abs=25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.Normalize(0.5, 0.5)(IMAGE), "put ToTensor first"),
        (lambda: T.Normalize([0.5] * 3, [0.5] * 3)(mg.ones(1, 2, 2)), "one for each channel"),
        (lambda: T.ToTensor()(mg.ones(1, 2, 2)), "give a PIL image"),
        (lambda: T.Resize(3)(PIXELS), "ToPILImage"),
        (lambda: T.RandomCrop(12)(IMAGE), "pad_if_needed"),
        (lambda: T.RandomRotation(-5)(IMAGE), "degrees"),
        (lambda: T.RandomHorizontalFlip(2), "probability"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()
