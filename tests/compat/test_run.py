"""`python -m minigrad run` and `install_as_torch`: minigrad under PyTorch's name, with its rule for devices."""

import os
import pickle
import subprocess
import sys
import textwrap

import pytest

import minigrad as mg


@pytest.fixture
def run(tmp_path):
    def run(source, *arguments, status=0, **variables):
        (tmp_path / "project").mkdir(exist_ok=True)
        (tmp_path / "project/helper.py").write_text("import torch.nn as nn")
        (tmp_path / "project/train.py").write_text(textwrap.dedent(source), "utf-8-sig")  # As Notepad saves it.
        command = [sys.executable, "-m", "minigrad", "run", os.path.join("project", "train.py"), *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.mark.shaders
def test_a_script_trains_on_the_gpu_under_pytorchs_device_rule(run):
    script = """
        import multiprocessing, pickle, sys, time, pytest, torch, torch.backends.cudnn as cudnn
        import torch.nn.functional as F
        from torch.autograd import Variable
        from helper import nn

        def trains_on():
            return torch.ones(1).cuda().neg().device

        if sys.platform == "linux":  # Naming the GPU has not opened it, so a forked worker can.
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply(trains_on) == "gl"
        assert torch.cuda.is_available() and torch.backends.mps.is_available() and torch.cuda.device_count() == 1
        x = torch.randn(16, 2)
        assert x.device.type == "cpu" and not x.is_cuda and x.type() == "torch.FloatTensor"
        assert repr(torch.ones(1)) == "tensor([1.])"
        moved = [x.cuda(), x.cuda(0), x.to("cuda:0"), x.to("mps"), x.to(0), x.to(torch.device("cuda", 0))]
        moved += [torch.cuda.FloatTensor(2, 3), x.type(torch.cuda.FloatTensor), x.type("torch.cuda.FloatTensor")]
        moved += [x.type_as(x.cuda()), x.cuda().new(3), pickle.loads(pickle.dumps(x.cuda()))]
        for y in moved:
            assert (y.device.type, y.device.index, y.type()) == ("gl", 0, "torch.cuda.FloatTensor")
            assert y.is_cuda and isinstance(y, torch.cuda.FloatTensor) and not isinstance(x, torch.cuda.FloatTensor)
            assert y.type(torch.FloatTensor).device == "cpu" and not isinstance(y, torch.FloatTensor)
        with pytest.raises(RuntimeError, match="no device cuda:1"):
            x.to("cuda:1")

        cudnn.benchmark = True
        model = nn.DataParallel(nn.Linear(2, 1)).cuda()
        optimizer, scaler = torch.optim.SGD(model.parameters(), lr=0.2), torch.cuda.amp.GradScaler()
        for _ in range(60):
            with torch.autocast("cuda", torch.bfloat16):
                loss = F.mse_loss(model(Variable(x.cuda())), x[:, :1].cuda())
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        torch.cuda.synchronize()
        assert loss.is_cuda and loss.dtype == torch.float32 and loss < 1e-3 and torch.cuda.memory_allocated()
        torch.save(model.state_dict(), "model.pt")
        assert torch.load("model.pt")["module.weight"].is_cuda
        assert not torch.load("model.pt", {"cuda:0": "cpu"})["module.weight"].is_cuda
        line = torch.linspace(0, 1000, 50_000).cuda()  # On "cuda", lstsq drops no small singular value.
        assert abs(torch.linalg.lstsq(torch.stack([line**0, line], 1), 5 + line / 100).solution[0] - 5) < 0.01
        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        assert torch.zeros(2).is_cuda
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        with pytest.raises(ValueError, match="call record"):
            start.elapsed_time(end)
        time.sleep(0.02)
        end.record()
        assert start.elapsed_time(end) == -end.elapsed_time(start) > 10
        print(torch.cuda.get_device_name(0))
    """
    done = run(script)
    assert done.stderr.count("\n") == 1 and f"mean gl, which is {done.stdout.strip()}" in done.stderr


def test_names_are_minigrads_own_and_what_is_missing_says_so(run, tmp_path):
    script = """
        import pickle, sys, pytest, tensorboardX, minigrad, torch, torchvision, torch.onnx, torch.multiprocessing as mp
        import torchvision.transforms.functional as TF
        from torch.distributed import init_process_group
        from torch.nn.parallel import DistributedDataParallel
        from torch.utils.data.dataloader import DataLoader
        from torchvision.models import resnet18
        from einops.layers.torch import Rearrange

        assert torch is minigrad and torchvision is minigrad.vision and TF is torchvision.transforms.functional
        assert DataLoader is minigrad.utils.data.DataLoader and torch.nn.__spec__.name == "minigrad.nn"
        assert "2.2" < torch.__version__ < (3,) and torchvision.__version__ >= "0.9" and torch.version.cuda is None
        assert not torch.cuda.is_available()
        with tensorboardX.SummaryWriter("runs") as writer:
            writer.add_scalar("loss", torch.nn.Parameter(torch.ones(())))
        with open("weight.pickle", "wb") as file:
            pickle.dump(torch.nn.Parameter(torch.ones(2)), file)
        assert Rearrange("a b -> b a")(torch.ones(2, 3)).shape == (3, 2)
        for statement, name in [
            ("torch.fft", "torch.fft"),
            ("import torch.fft", "torch.fft"),
            ("import torch.tensor", "torch.tensor"),
            ("from torch import vmap", "torch.vmap"),
            ("from torch.nn.init import dirac_", "torch.nn.init.dirac_"),
            ("from torch.nn.modules.conv import Conv9d", "torch.nn.modules.conv.Conv9d"),
            ("torch.nn.functional.ctc_loss", "torch.nn.functional.ctc_loss"),
            ("torch.cuda.Stream", "torch.cuda.Stream"),
            ("torch.ones(1).to_sparse()", "torch.Tensor.to_sparse"),
            ("from torchvision.datasets import SVHN", "torchvision.datasets.SVHN"),
            ("resnet18()", "torchvision.models.resnet18"),
        ]:
            with pytest.raises((AttributeError, ImportError, NotImplementedError), match=f"minigrad lacks {name}:"):
                exec(statement)
        assert callable(torch.tensor)

        def child(queue):
            queue.put(torch.ones(2) * 2)

        if __name__ == "__main__":
            context = mp.get_context("spawn")
            queue = context.Queue()
            context.Process(target=child, args=[queue]).start()
            print(queue.get(timeout=60), sys.argv[1:])
            sys.exit(3)
    """
    done = run(script, "--help", "--", "run", status=3, MINIGRAD_DEVICE="cpu")
    assert done.stdout == "tensor([2., 2.]) ['--help', '--', 'run']\n"
    assert done.stderr.count("\n") == 1 and "No GPU driver" in done.stderr
    assert type(pickle.loads((tmp_path / "weight.pickle").read_bytes())) is mg.nn.Parameter


def test_numpys_functions_give_tensors_as_in_pytorch(run):
    script = """
        import numpy as np, pytest, torch

        x = torch.tensor([[-1.0, 4.0]])
        assert torch.equal(np.clip(x, 0, 1), torch.tensor([[0.0, 1.0]]))
        assert torch.equal(np.transpose(x, (1, 0)), x.T) and torch.equal(np.abs(x), x.abs())
        assert torch.equal(np.sqrt(x[0, 1]), torch.tensor(2.0))
        assert torch.equal(x[np.greater(x, 0)], torch.tensor([4.0]))
        assert np.multiply(x, 1j).tolist() == [[-1j, 4j]] and type(np.asarray(x)) is np.ndarray
        total = np.zeros((1, 2))
        np.add(total, x, out=total)
        assert total.tolist() == [[-1, 4]]
        with pytest.warns(RuntimeWarning, match="exp: NumPy computed") as caught:
            assert not np.exp(x.requires_grad_()).requires_grad
        assert caught[0].filename.endswith("train.py")
    """
    run(script, MINIGRAD_DEVICE="cpu")


def test_a_traceback_starts_in_the_script(run):
    errors = run("import torch\ntorch.ones(2) @ torch.ones(3)", status=1, MINIGRAD_DEVICE="cpu").stderr
    assert errors.count('File "') == 1 and 'train.py", line 2' in errors and "matmul: " in errors


def test_one_call_does_the_same_unless_pytorch_is_there(run_python):
    script = """
        import sys, types, pytest, minigrad
        sys.modules["torch"] = types.ModuleType("torch")
        with pytest.raises(RuntimeError, match="already imported"):
            minigrad.install_as_torch()
        del sys.modules["torch"]
        minigrad.install_as_torch()
        minigrad.install_as_torch()
        from torch import nn
        assert nn is minigrad.nn and nn.Linear(1, 1).weight.device == "cpu"
    """
    assert run_python(script).stderr.count("stands in for torch") == 1
