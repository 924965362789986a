"""Run PyTorch's own samples for its modules and optimizers through minigrad, and fail if a result differs.

Usage: check_module_db.py LEAST_MATCHED [-v] [name ...]

A sample that minigrad refuses is not compared, so LEAST_MATCHED is what notices that layers have begun to raise.
"""

import argparse
import collections
import copy
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db

import minigrad as mg


def converted(thing, pairs):
    """`thing`, made of minigrad's objects. The tensors that require grad are listed in `pairs`."""
    if isinstance(thing, torch.Tensor):
        for theirs, ours in pairs:
            if theirs is thing:
                return ours
        ours = mg.tensor(thing, requires_grad=thing.requires_grad)
        if thing.requires_grad:
            pairs.append((thing, ours))
        return ours
    if isinstance(thing, torch.nn.utils.rnn.PackedSequence):
        return mg.nn.utils.rnn.PackedSequence(*converted(tuple(thing), pairs))
    if isinstance(thing, (list, tuple)):
        return (list if isinstance(thing, list) else tuple)(converted(item, pairs) for item in thing)
    if isinstance(thing, dict):
        return {key: converted(item, pairs) for key, item in thing.items() if key != "device"}
    if isinstance(thing, torch.dtype):
        return getattr(mg, str(thing).removeprefix("torch."))
    if isinstance(thing, torch.nn.TransformerEncoderLayer):
        attention = thing.self_attn
        options = {"batch_first": attention.batch_first, "norm_first": thing.norm_first}
        sizes = attention.embed_dim, attention.num_heads, thing.linear1.out_features
        activation, has_bias = converted(thing.activation, pairs), thing.linear1.bias is not None
        return mg.nn.TransformerEncoderLayer(*sizes, thing.dropout.p, activation, bias=has_bias, **options)
    return getattr(mg.nn.functional, thing.__name__) if callable(thing) else thing


def tensors_in(thing):
    if isinstance(thing, (list, tuple)):
        return [tensor for item in thing for tensor in tensors_in(item)]
    return [] if thing is None else [thing]


def difference(what, expected, got):
    if len(expected) != len(got):
        return f"{what}: {len(got)} tensors for {len(expected)}"
    for theirs, ours in zip(expected, got, strict=True):
        wanted, found = theirs.detach().numpy(), ours.numpy()
        if (wanted.shape, wanted.dtype) != (found.shape, found.dtype):
            return f"{what}: {found.dtype} {found.shape} for {wanted.dtype} {wanted.shape}"
        scale = max(np.abs(wanted[np.isfinite(wanted)]).max(initial=0), 1)
        if not np.allclose(found, wanted, rtol=1e-4, atol=1e-4 * scale, equal_nan=True):
            return f"{what}: off by {np.abs(found - wanted).max():.3g}, where the largest is {scale:.3g}"
    return ""


def without_dropout(module):
    """The two libraries draw different numbers."""
    for layer in module.modules():
        for name in "p", "dropout":
            if isinstance(getattr(layer, name, None), float):
                setattr(layer, name, 0.0)
    return module


def compare_module(name, sample, is_training):
    """What differs in the state dict's keys, the outputs, the gradients, or the buffers afterwards."""
    made, called = sample.constructor_input, sample.forward_input
    theirs = without_dropout(getattr(torch.nn, name)(*made.args, **made.kwargs)).train(is_training)
    ours = getattr(mg.nn, name)(*converted(made.args, []), **converted(made.kwargs, []))
    without_dropout(ours).train(is_training)
    if list(ours.state_dict()) != list(theirs.state_dict()):
        return f"keys: {list(ours.state_dict())}"
    ours.load_state_dict(converted(theirs.state_dict(), []))

    pairs = list(zip(theirs.parameters(), ours.parameters(), strict=True))
    got = tensors_in(ours(*converted(called.args, pairs), **converted(called.kwargs, pairs)))
    expected = tensors_in(theirs(*called.args, **called.kwargs))
    problem = difference("output", expected, got) or difference("buffer", [*theirs.buffers()], [*ours.buffers()])
    outputs = [(a, b) for a, b in zip(expected, got, strict=False) if a.requires_grad]
    if problem or not outputs:
        return problem
    weights = [torch.randn_like(a) for a, _ in outputs]
    grads = []
    for side, library in enumerate((torch, mg)):
        roots, leaves = ([pair[side] for pair in each] for each in (outputs, pairs))
        found = library.autograd.grad(roots, leaves, converted(weights, []) if side else weights, allow_unused=True)
        grads.append([leaf * 0 if grad is None else grad for leaf, grad in zip(leaves, found, strict=True)])
    return difference("gradient", *grads)


def compare_optimizer(name, options):
    """What differs in the parameters, or in the names in their state, after some steps down a valley."""
    start, steepness = [torch.randn(3, 4), torch.randn(5)], [torch.rand(3, 4) + 0.5, torch.rand(5) + 0.5]
    results = []
    for library, convert in (mg, lambda x: converted(x, [])), (torch, copy.deepcopy):
        params, factors = [x.requires_grad_() for x in convert(start)], convert(steepness)
        optimizer = getattr(library.optim, name)(params, **convert(options))

        def closure(optimizer=optimizer, params=params, factors=factors):
            optimizer.zero_grad()
            loss = sum(((x - 1).square() * factor).sum() for x, factor in zip(params, factors, strict=True))
            loss.backward()
            return loss

        for _ in range(1 if name == "LBFGS" else 5):  # One step of LBFGS is twenty.
            optimizer.step(closure)
        results.append((params, set(optimizer.state[params[0]])))
    (got, our_names), (expected, their_names) = results
    return f"state: {our_names}" if our_names - their_names else difference("parameter", expected, got)


def cases(names):
    """A name, a description and a comparison for each sample."""
    for info in module_db:
        name = info.module_cls.__name__
        if hasattr(mg.nn, name) and (not names or name in names):
            for is_training in (True, False) if info.train_and_eval_differ else (True,):
                for sample in info.module_inputs_func(info, "cpu", torch.float32, True, is_training):
                    if sample.forward_input is not None:
                        yield name, sample.desc, lambda a=(name, sample, is_training): compare_module(*a)
    for info in optim_db:
        name = info.optim_cls.__name__
        if hasattr(mg.optim, name) and (not names or name in names):
            for sample in info.optim_inputs_func(device="cpu", dtype=torch.float32):
                yield name, sample.desc, lambda a=(name, sample.kwargs): compare_optimizer(*a)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("least_matched", type=int)
    parser.add_argument("names", nargs="*")
    parser.add_argument("-v", action="store_true", help="also list the refusals")
    parser.add_argument("--devices", default="cpu,gl")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    totals, present = collections.Counter(), set()
    for device in options.devices.split(","):
        torch.manual_seed(0)
        for name, description, compare in cases(options.names):
            present.add(name)
            try:
                with mg.settings(device=device, cpu_handoff=0):
                    detail = compare()
                outcome = "different" if detail else "matched"
            except Exception as error:
                outcome, detail = "refused", f"{type(error).__name__}: {error}"
            totals[outcome] += 1
            if outcome == "different" or (options.v and detail):
                print(f"{outcome} {name} {description} on {device}: {detail[:200]}", flush=True)
    print(f"modules and optimizers {len(present)}, samples {dict(totals)}")
    if totals["different"] or totals["matched"] < options.least_matched:
        sys.exit(f"{options.least_matched} samples must match, and none may differ: -v lists the refusals")


if __name__ == "__main__":
    main()
