"""grid_sample and affine_grid give PyTorch's values and gradients."""

import math

import numpy as np
import pytest

import minigrad as mg
import minigrad.nn.functional as F

PADDINGS = ["zeros", "border", "reflection"]
KINDS = [("bilinear", 2), ("nearest", 2), ("bicubic", 2), ("bilinear", 3), ("nearest", 3)]


def sample(library, image, grid, *options):
    """The result, and the gradients of the image and the grid."""
    leaves = [library.tensor(array, requires_grad=True) for array in (image, grid)]
    result = library.nn.functional.grid_sample(*leaves, *options)
    result.backward(library.tensor(np.random.default_rng(1).normal(size=result.shape).astype(image.dtype)))
    return [x.detach().numpy() for x in (result, leaves[0].grad, leaves[1].grad)]


def assert_same(ours, theirs):
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4, strict=True)


def grid_of(points, axes):
    return np.array(points, "f").reshape(1, *[1] * (axes - 1), -1, axes)


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("mode", "axes"), KINDS)
def test_values_and_gradients(torch, device, mode, axes, padding):
    rng = np.random.default_rng(0)
    grid_shape = (2, *(2, 5, 12)[-axes:], axes)
    anywhere = rng.uniform(-3.5, 3.5, grid_shape).astype("f")
    # With these sizes, eighths are pixel centres, edges and borders exactly.
    eighths = (rng.integers(-12, 13, grid_shape) / 8).astype("f")
    for align_corners, sizes in (False, (2, 4, 8)), (True, (3, 5, 9)), (False, (2, 1, 1)), (True, (1, 1, 2)):
        image = rng.normal(size=(2, 3, *sizes[-axes:])).astype("f")
        arguments = image, np.concatenate([anywhere, eighths], 1), mode, padding, align_corners
        assert_same(sample(mg, *arguments), sample(torch, *arguments))


@pytest.mark.parametrize("align_corners", [False, True])
def test_the_identity_grid_gives_the_image_back(device, align_corners):
    for shape in (1, 2, 6, 11), (1, 1, 3, 5, 7):
        image = mg.randn(shape)
        axes = len(shape) - 2
        grid = F.affine_grid(mg.eye(axes, axes + 1)[None], shape, align_corners)
        assert_same([F.grid_sample(image, grid, align_corners=align_corners).numpy()], [image.numpy()])


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("mode", "axes"), KINDS)
def test_coordinates_that_are_huge_or_not_finite(torch, device, mode, axes, padding):
    image = np.arange(1, 13, dtype="f").reshape(1, 1, *[1] * (axes - 2), 3, 4)
    xs = [-math.inf, 1e30, -1e30, 2.0**32, 1e6 + 0.25]
    if axes == 2 or padding == "zeros":  # PyTorch's volumes differ from its images for these.
        xs += [math.nan, math.inf, 3e38]
    elif padding == "reflection":
        del xs[0]
    grid = grid_of([(x, 0.2, 0)[:axes] for x in xs], axes)
    # Only values are compared, because PyTorch's backward pass can crash here.
    expected = torch.nn.functional.grid_sample(torch.tensor(image), torch.tensor(grid), mode, padding, False)
    result, image_grad, _ = sample(mg, image, grid, mode, padding)
    assert_same([result], [expected.numpy()])
    if padding == "zeros":
        assert not image_grad.any()


@pytest.mark.parametrize(("mode", "axes"), KINDS)
def test_a_pixel_that_is_not_finite_stays_out_of_the_padding(torch, device, mode, axes):
    image = np.ones((1, 1, *[6] * axes), "f")
    image.flat[[0, -1]] = math.inf, math.nan
    grid = grid_of([point[:axes] for point in [(-2, -2, -2), (2, 2, 2), (1.1, -1.1, 0), (-1.1, 0.3, -1)]], axes)
    ours = sample(mg, image, grid, mode)
    assert all(np.isfinite(x).all() for x in ours)
    assert_same(ours, sample(torch, image, grid, mode, "zeros", False))


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_empty_dimensions(torch, device, mode):
    for image, grid in ((0, 2, 3, 3), (0, 2, 2, 2)), ((2, 0, 3, 3), (2, 2, 2, 2)), ((2, 2, 3, 3), (2, 0, 4, 2)):
        arguments = np.ones(image, "f"), np.zeros(grid, "f"), mode, "border", False
        assert_same(sample(mg, *arguments), sample(torch, *arguments))


@pytest.mark.parametrize("dtype", [mg.float16, mg.float64])
def test_other_floats_keep_their_dtype(dtype):
    result = F.grid_sample(mg.tensor([[[[1, 2]]]], dtype=dtype), mg.zeros(1, 1, 1, 2, dtype=dtype))
    assert (result.dtype, result.item()) == (dtype, 1.5)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_second_derivatives(mode):
    image = mg.randn(1, 2, 3, 4, requires_grad=True)
    grid = mg.tensor(grid_of([(0.1, 0.2), (-0.9, 0.5), (1.4, -0.3)], 2), requires_grad=True)
    assert mg.autograd.gradgradcheck(lambda *leaves: F.grid_sample(*leaves, mode, "reflection"), (image, grid))


def test_many_points_on_one_pixel_give_the_same_bits_every_time():
    rng = np.random.default_rng(0)
    arguments = rng.normal(size=(1, 3, 2, 2)).astype("f"), rng.uniform(-1, 1, (1, 30, 30, 2)).astype("f")
    for first, second in zip(sample(mg, *arguments), sample(mg, *arguments), strict=True):
        assert first.tobytes() == second.tobytes()


def test_a_replay_reads_new_images_and_grids():
    replayed = mg.compile(F.grid_sample, replay=True)
    for _ in range(4):
        image, grid = mg.randn(2, 3, 4, 5), mg.randn(2, 3, 3, 2)
        assert_same([replayed(image, grid).numpy()], [F.grid_sample(image, grid).numpy()])


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(2, 3, 4, 5), (2, 1, 1, 3), (2, 1, 2, 3, 4)])
@pytest.mark.filterwarnings("ignore:Since version")
def test_affine_grid(torch, device, size, align_corners):
    def run(library):
        theta = np.random.default_rng(0).normal(size=(2, len(size) - 2, len(size) - 1)).astype("f")
        theta = library.tensor(theta, requires_grad=True)
        grid = library.nn.functional.affine_grid(theta, size, align_corners)
        grid.square().sum().backward()
        return grid.detach().numpy(), theta.grad.numpy()

    assert_same(run(mg), run(torch))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x, grid: F.grid_sample(x, grid, "linear"), ValueError, "mode is 'linear'"),
        (lambda x, grid: F.grid_sample(x, grid, padding_mode="wrap"), ValueError, "padding_mode is 'wrap'"),
        (lambda x, grid: F.grid_sample(x[0], grid[0]), RuntimeError, "does not suit"),
        (lambda x, grid: F.grid_sample(x, grid[:1]), RuntimeError, "does not suit"),
        (lambda x, grid: F.grid_sample(x, grid[..., :1]), RuntimeError, "does not suit"),
        (lambda x, grid: F.grid_sample(x[..., :0], grid), RuntimeError, "no pixels"),
        (lambda x, grid: F.grid_sample(x.long(), grid.long()), RuntimeError, "one float dtype"),
        (lambda x, grid: F.grid_sample(x, grid.double()), RuntimeError, "one float dtype"),
        (lambda x, grid: F.grid_sample(x, grid.numpy()), TypeError, "grid must be a tensor"),
        (lambda x, grid: F.grid_sample(x[None], mg.zeros(1, 1, 1, 1, 3), "bicubic"), RuntimeError, "4-D"),
        (lambda x, grid: F.affine_grid(mg.zeros(1, 2, 3), x.shape), ValueError, r"give floats \(2, 2, 3\)"),
        (lambda x, grid: F.affine_grid(mg.zeros(2, 2, 3), (4, 4)), ValueError, "size is"),
    ],
)
def test_bad_arguments(call, kind, message):
    with pytest.raises(kind, match=message):
        call(mg.zeros(2, 1, 3, 3), mg.zeros(2, 4, 4, 2))
