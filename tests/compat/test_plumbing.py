"""What scripts for PyTorch use around the maths, with a plain `import minigrad`."""

import copy
import importlib
import pickle
import warnings

import pytest
from drivers import DRIVER

import minigrad as mg
import minigrad.nn.functional as F
from minigrad import nn
from minigrad.compat.paths import ABSENT, ALIASES
from minigrad.utils.data import DataLoader, TensorDataset, get_worker_info


def test_cuda_stays_absent_and_the_accelerator_is_gl():
    assert not mg.cuda.is_available() and not mg.backends.mps.is_available() and not mg.ones(1).is_cuda
    for call in mg.ones(1).cuda, nn.Linear(1, 1).cuda, lambda: mg.cuda.FloatTensor(1):
        with pytest.raises(RuntimeError, match="python -m minigrad run"):
            call()
    has_driver = DRIVER != "none"
    assert mg.accelerator.is_available() == mg.accelerator.device_count() == has_driver
    assert mg.accelerator.current_accelerator() == ("gl" if has_driver else None)


def test_a_device_has_an_index():
    assert [mg.device(*given).index for given in (["gl"], ["gl:0"], ["gl", 0], ["cpu"])] == [None, 0, 0, None]
    assert mg.device("gl:0") == mg.device("gl") == pickle.loads(pickle.dumps(mg.device("gl:0"))) == "gl"
    with pytest.raises(RuntimeError, match="MINIGRAD_GPU"):
        mg.device("gl:1")


@pytest.mark.shaders
@pytest.mark.parametrize("move", [lambda p: p.to("cpu"), lambda p: p.cpu().double()])
def test_a_parameter_that_drops_out_of_its_module_warns(move):
    module, kept = nn.Linear(1, 1), nn.Parameter(mg.ones(2))
    with pytest.warns(UserWarning, match=r"Linear.p will not be trained.*nn.Parameter\(tensor.to"):
        module.p = move(nn.Parameter(mg.ones(2)))
    with pytest.warns(UserWarning, match="will not be trained"):
        module.q = move(kept)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        module.cached = move(module.weight)
        module.points = move(mg.ones(2, requires_grad=True))  # As a physics-informed network keeps its inputs.
        module.result = move(kept * 2)


CONSTANTS = [
    lambda: mg.tensor(2.0),
    lambda: copy.deepcopy(mg.full((), 2)).detach(),
    lambda: mg.tensor(4).float().sqrt(),
    lambda: (mg.ones(()) + mg.tensor(3.0)) / 2,
]
USES = [
    lambda x, c: x / c,
    lambda x, c: c * x.sum(),
    lambda x, c: mg.max(x, c),
    lambda x, c: mg.where(x > 0, x, c),
    lambda x, c: F.cross_entropy(x, c.long() - 1),
    lambda x, c: mg.stack([c, x.sum()]),
    lambda x, c: mg.kernel(lambda x, c: x * c)(x, c),
    lambda x, c: mg.compile(lambda x: x * c, replay=True)(x),
    lambda x, c: mg.distributions.Normal(x, c).log_prob(x * 2),
]


@pytest.mark.shaders
@pytest.mark.parametrize("use", USES)
def test_a_constant_without_a_device_follows_the_other_operand(use, own_registry):
    x = mg.tensor([1.0, -3.0], device="cpu", requires_grad=True)
    expected = use(x, mg.tensor(2.0, device="cpu"))
    for make in CONSTANTS:
        assert make().device == "gl"
        result = use(x, make())
        assert result.device == "cpu" and result.requires_grad and result.tolist() == expected.tolist()


@pytest.mark.shaders
def test_other_tensors_on_gl_still_take_the_result_there():
    x = mg.ones(2, device="cpu")
    chosen = [mg.tensor(2.0, device="gl"), mg.tensor(2.0).to("gl"), mg.tensor(2.0, requires_grad=True)]
    module = nn.Module()
    module.register_buffer("scale", mg.tensor(2.0))
    for other in *chosen, module.to("gl").scale, mg.ones(2).sum(), mg.ones(1):
        assert (x * other).device == "gl"
    assert (mg.tensor(2.0) * mg.ones(2)).device == "gl"


def test_the_default_dtype_reaches_numbers_layers_and_kernels():
    halve = mg.compile(lambda x: x / 2, replay=True)
    assert halve(mg.arange(2)).dtype == halve(mg.arange(2)).dtype == mg.float32
    mg.set_default_dtype(mg.float64)
    try:
        made = [mg.tensor([0.1]), mg.Tensor(2), mg.rand(2), halve(mg.arange(2)), mg.arange(2).sin(), mg.arange(2) * 0.5]
        made.append(nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.Dropout())(mg.linspace(0, 1, 2)))
        assert {x.dtype for x in made} == {mg.get_default_dtype()} == {mg.float64} and made[0].item() == 0.1
        single = mg.FloatTensor([1, 2])
        assert {x.dtype for x in (single * 0.5, single + single, mg.cat([single]), single.softmax(0))} == {mg.float32}
        assert "dtype" not in repr(made[0]) and "dtype=float32" in repr(single)
    finally:
        mg.set_default_tensor_type(mg.FloatTensor)
    assert mg.ones(1).dtype == mg.float32
    with pytest.raises(TypeError, match="give float32"):
        mg.set_default_dtype(mg.int64)


def test_print_options():
    def shown(x, **options):
        mg.set_printoptions(**options)
        try:
            return repr(x).split(", device")[0].rstrip(")")
        finally:
            mg.set_printoptions(profile="default")

    x = mg.tensor([1 / 3, 1e-6])
    assert shown(x, precision=2, sci_mode=False) == "tensor([0.33, 0.00]"
    assert shown(x[:1], sci_mode=True) == "tensor([3.3333e-01]"
    assert shown(mg.arange(9), threshold=4, edgeitems=1) == "tensor([0, ..., 8]"
    assert "..." not in shown(mg.arange(2000), profile="full") and "\n" not in shown(mg.arange(50), linewidth=400)
    assert shown(x[:1]) == "tensor([0.3333]"


def test_older_spellings():
    x = mg.tensor([1.0, 2.0], requires_grad=True)
    assert x.new(2, 3).shape == (2, 3) and x.long().new([[7]]).dtype == mg.int64 and x.new().shape == (0,)
    assert x.new([1, 2, 3]).resize_(2, 2).tolist() == [[1, 2], [3, 0]] and x.new(5).resize_as_(x).shape == (2,)
    assert isinstance(x.dtype, mg.dtype) and mg.utils.data.DistributedSampler is mg.distributed.DistributedSampler
    assert x.type() == "torch.FloatTensor" and x.type(x.long().type()).dtype == mg.int64
    assert nn.Linear(1, 1).type(mg.DoubleTensor).weight.dtype == mg.float64
    variable = mg.autograd.Variable(x * 2, requires_grad=True)
    assert variable.is_leaf and variable.requires_grad and isinstance(x, mg.autograd.Variable)
    assert mg.zeros_like(x, memory_format=mg.preserve_format).pin_memory().tolist() == [0, 0]
    with pytest.raises(TypeError, match=r"minigrad lacks torch\.bfloat16"):
        x.to(mg.bfloat16)


@pytest.mark.parametrize(
    ("old", "reduction"), [((False,), "sum"), ((True,), "mean"), ((None, False), "none"), ((None, True), "mean")]
)
def test_size_average_and_reduce_choose_the_reduction(old, reduction):
    x, y, labels = mg.rand(3, 2, device="cpu"), mg.rand(3, 2, device="cpu"), mg.tensor([0, 1, 1], device="cpu")
    options = dict(zip(["size_average", "reduce"], old, strict=False))
    pairs = [
        (F.mse_loss, nn.MSELoss),
        (F.l1_loss, nn.L1Loss),
        (F.smooth_l1_loss, nn.SmoothL1Loss),
        (F.kl_div, nn.KLDivLoss),
    ]
    pairs += [(F.binary_cross_entropy, nn.BCELoss), (F.binary_cross_entropy_with_logits, nn.BCEWithLogitsLoss)]
    for function, layer in [*pairs, (F.nll_loss, nn.NLLLoss), (F.cross_entropy, nn.CrossEntropyLoss)]:
        target = y if (function, layer) in pairs else labels
        expected = function(x, target, reduction=reduction)
        assert mg.equal(function(x, target, **options), expected) and mg.equal(layer(**options)(x, target), expected)
    assert nn.MSELoss(*old).reduction == reduction
    with pytest.raises(TypeError, match="pass reduction="):
        nn.MSELoss("sum")


def test_settings_for_speed_change_no_result():
    mg.set_num_threads(3)
    mg.set_float32_matmul_precision("high")
    mg.backends.cuda.matmul.allow_tf32 = True
    assert mg.get_num_threads() == 3
    layer, x = nn.Linear(2, 2), mg.ones(4, 2)
    with mg.amp.autocast("cuda", dtype=mg.float16):
        assert mg.allclose(mg.compile(mg.jit.script(layer), mode="max-autotune", fullgraph=True)(x), layer(x))
    assert mg.equal(mg.utils.checkpoint.checkpoint(layer, x, use_reentrant=False), layer(x))
    with pytest.raises(TypeError, match="no option 'replya'"):
        mg.compile(layer, replya=True)
    assert "fused" not in mg.optim.AdamW(layer.parameters(), fused=True, foreach=False).defaults
    loader = DataLoader(
        TensorDataset(x) + TensorDataset(x * 2), 5, num_workers=2, persistent_workers=True, prefetch_factor=4, timeout=9
    )
    assert [batch[:, 0].tolist() for (batch,) in loader] == [[1, 1, 1, 1, 2], [2, 2, 2]] and get_worker_info() is None


def test_set_detect_anomaly_lasts_until_it_is_turned_off():
    mg.autograd.set_detect_anomaly(True)
    try:
        with mg.autograd.set_detect_anomaly(False):
            assert (-mg.ones(1)).sqrt().isnan()
        with pytest.raises(RuntimeError, match="sqrt returned NaN"):
            (-mg.ones(1)).sqrt()
    finally:
        mg.autograd.set_detect_anomaly(False)
    assert (-mg.ones(1)).sqrt().isnan()


def test_a_modules_private_dicts_are_live():
    model = nn.Sequential(nn.BatchNorm1d(2), nn.ReLU())
    model._modules["1"] = nn.Tanh()
    assert [type(layer) for layer in copy.deepcopy(model)._modules.values()] == [nn.BatchNorm1d, nn.Tanh]
    assert list(model[0]._parameters) == ["weight", "bias"] and len(model[0]._buffers) == 3
    assert next(reversed(model._modules.values())) is model[1]


def test_a_module_may_still_use_the_newer_names_itself():
    model = nn.ModuleDict({"type": nn.ReLU()})
    model.register_buffer("cuda", mg.ones(1))
    model._modules = ["its own"]
    assert isinstance(model.type, nn.ReLU) and list(model.state_dict()) == ["cuda"] and model._modules == ["its own"]


def test_pytorchs_import_paths_lead_to_the_same_objects():
    from minigrad.distributions.categorical import Categorical
    from minigrad.nn.modules.batchnorm import _BatchNorm
    from minigrad.nn.modules.utils import _pair
    from minigrad.utils.data.sampler import BatchSampler

    assert Categorical is mg.distributions.Categorical and BatchSampler is mg.utils.data.BatchSampler
    assert issubclass(nn.BatchNorm2d, _BatchNorm) and _pair(3) == (3, 3) and nn.modules.module.Module is nn.Module
    for path in *ALIASES, *ABSENT:
        assert importlib.import_module(f"minigrad.{path}").__name__ == f"minigrad.{path}"


@pytest.mark.parametrize(
    "use",
    [
        lambda: mg.onnx.export(nn.ReLU(), (), "model.onnx"),
        lambda: mg.sparse.mm(mg.eye(1), mg.eye(1)),
        lambda: nn.parallel.DistributedDataParallel(nn.ReLU()),
        lambda: mg.distributed.init_process_group("nccl"),
        lambda: nn.Embedding(2, 2, sparse=True),
        lambda: nn.Linear(1, 1).share_memory(),
    ],
)
def test_what_stays_out_says_so_when_it_is_used(use):
    with pytest.raises(NotImplementedError, match=r"^minigrad lacks .+: "):
        use()


def test_the_families_are_not_loaded_until_they_are_used(run_python):
    script = """
        import sys, minigrad
        print(*sys.modules)
        from minigrad import *
        assert "PIL" not in sys.modules and "LSTM" in dir(nn) and nn.LSTM and vars(minigrad)["load"]
    """
    loaded = run_python(script).stdout.split()
    families = ("PIL", "einops", "tensorboardX", "safetensors", "minigrad.vision", "minigrad.distributions")
    families += ("minigrad.nn.recurrent", "minigrad.nn.attention", "minigrad.optim.lbfgs", "minigrad.compat.mode")
    assert "minigrad.nn" in loaded and [name for name in loaded if name.startswith(families)] == []
