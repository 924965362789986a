"""Describes everything public in the installed minigrad. Run it on a release, to write that release's JSON file."""

import inspect
import json
import pickle

import minigrad as mg

# Members without an underscore that no page documents: they are how dispatch drives an op or a backend.
INTERNAL = {
    "minigrad.Op": {"bind", "conform", "infer", "place", "pull"},
    "minigrad.Backend": {"batch", "can_fuse", "pin", "prepare", "read", "run", "start"},
    "minigrad.Tensor": {"public_class", "view_of"},
}


def parameters(function):
    """The name, kind and default of each parameter, or None for what has no signature."""
    try:
        found = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, None if p.default is p.empty else _text(p.default)] for p in found]


def _text(default):
    text = repr(default)
    return type(default).__name__ if " at 0x" in text else text


def public_things():
    """Each public object by its dotted name."""
    things, modules = {}, [("minigrad", mg)]
    for prefix, module in modules:
        for name in module.__all__:
            thing = things[f"{prefix}.{name}"] = getattr(module, name)
            if inspect.ismodule(thing):
                modules.append((f"{prefix}.{name}", thing))
    return things


def _members(path, cls, listed_apart):
    bases = [base for base in cls.__mro__ if base.__module__.startswith("minigrad")]
    own = {name for base in bases for name in vars(base)}
    own -= {name for base in bases[1:] if base in listed_apart for name in dir(base) if name not in vars(cls)}
    for name in sorted(own - INTERNAL.get(path, set())):
        is_operator = name.startswith("__") and callable(getattr(cls, name)) and name != "__init__"
        if is_operator:
            yield f"{path}.{name}", None
        elif not name.startswith("_"):
            yield f"{path}.{name}", parameters(getattr(cls, name))


def signatures(inherited=True):
    """The parameters of every public function, class and member, and of every op."""
    listed_apart = [] if inherited else list(filter(inspect.isclass, public_things().values()))
    compiled = mg.compile(lambda: mg.ones(2, device="cpu") + 1)
    compiled()
    found = {"plan.glsl": parameters(compiled.plan.glsl), "len(plan)": parameters(compiled.plan.__len__)}
    for path, thing in public_things().items():
        is_ours = getattr(thing, "__module__", "").startswith("minigrad")
        found[path] = parameters(thing) if is_ours else None
        if is_ours and inspect.isclass(thing):
            found.update(_members(path, thing, listed_apart))
    for op in map(mg.get_op, mg.list_ops()):
        found[f"op {op.name}"] = parameters(op)
        found.update({f"op {op.name} on {backend}": None for backend in op.kernels})
    return found


def pickled_names():
    """A pickle of each public function and class that has one, as a model that holds it would save it."""
    found = {}
    for path, thing in public_things().items():
        if callable(thing) and getattr(thing, "__module__", "").startswith("minigrad"):
            found[path] = pickle.dumps(thing, 0).decode("latin-1")
    return found


def _one_a_line(entries):
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()) + "\n}"


if __name__ == "__main__":
    print(f'{{"signatures": {_one_a_line(signatures(inherited=False))},')
    print(f'"pickles": {_one_a_line(pickled_names())}}}')
