"""The base of all layers. A module's parameters, buffers and children are its ordinary attributes."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, ParamSpec, Protocol, TypeVar

from typing_extensions import Self

from minigrad.autograd.modes import no_grad
from minigrad.core.dtypes import float16, float32, float64
from minigrad.core.state import state
from minigrad.core.tracebacks import shorten
from minigrad.nn.members import Members
from minigrad.nn.old_order import move_to_end
from minigrad.nn.parameter import Parameter, is_stray_copy
from minigrad.ops.convert import MemoryFormat, parse_to
from minigrad.ops.tensor_types import as_cuda_device, dtype_and_device, share_memory_
from minigrad.tape.base import is_tensor
from minigrad.tensor import Hook, Tensor

T = TypeVar("T")
Inputs = ParamSpec("Inputs")
Output = TypeVar("Output", covariant=True)

_NEWER_METHODS = ("compile", "cuda", "share_memory", "type")  # Release 0.1.0 let a child or a buffer have these names.


class _HasForward(Protocol[Inputs, Output]):
    """Lets a type checker give the call of a module the signature of its `forward`."""

    def forward(self, *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output: ...


class IncompatibleKeys(NamedTuple):
    """What `load_state_dict` could not match."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class Module:
    """A function with state. Call `super().__init__()`, assign parameters and modules to self, and write `forward`."""

    _optional_state: ClassVar[tuple[str, ...]] = ()  # The buffers that stay as they are if a state dict lacks them.

    def __init__(self) -> None:
        self.training = True
        self._is_saved: dict[str, bool] = {}  # For each buffer, whether it belongs in the state dict.
        self._vacant: dict[str, type] = {}  # The parameters and children that are None for now, and which each is.
        self._before_forward: dict[object, Callable[..., Any]] = {}
        self._after_forward: dict[object, Callable[..., Any]] = {}

    # Calling

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What the module computes. Call the module itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__}: this module cannot be called: give it a forward method")

    if TYPE_CHECKING:

        def __call__(self: _HasForward[Inputs, Output], *args: Inputs.args, **kwargs: Inputs.kwargs) -> Output:
            """Run `forward` between the hooks."""

    else:

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            """Run `forward` between the hooks."""
            try:
                self._require_init()
                if state.before_change is not None:
                    state.before_change(self)
                for hook in tuple(self._before_forward.values()):
                    changed = hook(self, args)
                    if changed is not None:
                        args = changed if isinstance(changed, tuple) else (changed,)
                output = self.forward(*args, **kwargs)
                for hook in tuple(self._after_forward.values()):
                    changed = hook(self, args, output)
                    if changed is not None:
                        output = changed
                return output
            except Exception as error:
                shorten(error)
                raise

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, args)` before forward. What it returns, if not None, replaces the arguments."""
        return Hook(self._before_forward, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Hook:
        """Call `hook(module, args, output)` after forward. What it returns, if not None, replaces the output."""
        return Hook(self._after_forward, hook)

    # Attributes

    if TYPE_CHECKING:
        plan: Any  # The module that `compile` returns has one.

        # A checker cannot see what `register_buffer` adds. With Tensor, and not Any, it still finds a misspelled call.
        def __getattr__(self, name: str) -> Tensor: ...

    @property
    def training(self) -> bool:
        """Whether the module is in training mode, rather than in eval mode."""
        if "training" not in vars(self):
            self._require_init()
        mode: bool = vars(self)["training"]
        return mode

    @training.setter
    def training(self, mode: bool) -> None:
        vars(self)["training"] = mode

    def __setattr__(self, name: str, value: Any) -> None:
        if state.trace is not None:
            was_followed = is_followed(name, vars(self).get(name, False))
            if was_followed or is_followed(name, value) or _holds_tensors(value):
                state.trace.watch(vars(self), name)
        if isinstance(value, (Parameter, Module)):
            self._require_init()
        elif is_tensor(value) and value.grad_fn is not None and is_stray_copy(value, self.parameters()):
            warnings.warn(
                f"{type(self).__name__}.{name} will not be trained: to() made a copy of a Parameter, which is not in "
                "parameters(). Write nn.Parameter(tensor.to(device)), or move the whole module",
                stacklevel=2,
            )
        old, old_kind = vars(self).get(name), self._kind_of(name)
        if value is not None:
            is_buffer = name in vars(self).get("_is_saved", ())
            if is_buffer and isinstance(value, (Parameter, Module)):
                del self._is_saved[name]
            elif is_buffer:
                _require_kind(name, value, Tensor)
            elif isinstance(old, Parameter):
                _require_kind(name, value, Parameter)
            elif isinstance(old, Module) and not isinstance(value, Parameter):
                _require_kind(name, value, Module)
        super().__setattr__(name, value)
        self._place(name, old_kind, old_kind if value is None else self._kind_of(name))

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        self._is_saved.pop(name, None)
        vars(self).get("_vacant", {}).pop(name, None)

    def _kind_of(self, name: str) -> type | None:
        """Parameter or Module, if the attribute is one of those, or is a None that keeps the place of one."""
        attributes = vars(self)
        value = attributes.get(name)
        if isinstance(value, Parameter):
            return Parameter
        if isinstance(value, Module):
            return Module
        return attributes["_vacant"].get(name) if value is None and "_vacant" in attributes else None

    def _place(self, name: str, old_kind: type | None, kind: type | None) -> None:
        """Keep PyTorch's order, on which a saved optimizer relies: a name that is new to its kind comes last."""
        attributes = vars(self)
        if name not in attributes or (old_kind is None and kind is None):
            return
        if kind is not old_kind:
            move_to_end(self, name)
        vacant = attributes.setdefault("_vacant", {})  # A module from an older pickle lacks it.
        if kind is not None and attributes[name] is None:
            vacant[name] = kind
        else:
            vacant.pop(name, None)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning it does."""
        self._register(name, param, Parameter)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, as assigning it does."""
        self._register(name, module, Module)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained, but follows `to` and, if `persistent`, is in the state dict."""
        self._register(name, tensor, Tensor)
        self._is_saved[name] = persistent

    def _register(self, name: str, value: Any, kind: type) -> None:
        self._require_init()
        if not isinstance(name, str):
            raise TypeError(f"{type(self).__name__}: a name must be a string, not {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"{type(self).__name__}: {name!r} cannot be a name: give some text without dots")
        old = vars(self).get(name) if name in _NEWER_METHODS else getattr(self, name, None)
        is_of_this_kind = name in self._is_saved if kind is Tensor else isinstance(old, kind)
        if old is not None and not is_of_this_kind:
            raise KeyError(f"{type(self).__name__}: there is already an attribute {name!r}: choose another name")
        if value is not None:
            _require_kind(name, value, kind)
        setattr(self, name, value)
        if value is None and kind is not Tensor:
            self._place(name, self._kind_of(name), kind)

    def _require_init(self) -> None:
        if "_is_saved" not in vars(self):
            raise AttributeError(f"{type(self).__name__}: begin its __init__ with super().__init__()")

    # Walking the tree

    def _attributes(self, kind: type[T]) -> dict[str, T]:
        return {name: value for name, value in vars(self).items() if isinstance(value, kind)}

    def _own_parameters(self) -> dict[str, Parameter]:
        return {name: value for name, value in self._attributes(Parameter).items() if name not in self._is_saved}

    def _own_buffers(self) -> dict[str, Tensor]:
        tensors = self._attributes(Tensor)
        return {name: tensors[name] for name in self._is_saved if name in tensors}

    _modules = Members(lambda self: self._attributes(Module), add_module)
    _parameters = Members(_own_parameters, register_parameter)
    _buffers = Members(
        _own_buffers, lambda self, name, x: self.register_buffer(name, x, self._is_saved.get(name, True))
    )

    def _collect(
        self, own: Callable[[Module], dict[str, T]], prefix: str, recurse: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, T]]:
        modules = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate) if recurse else [(prefix, self)]
        found = ((_join(path, name), value) for path, module in modules for name, value in own(module).items())
        return _once_each(found) if remove_duplicate else found

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, with their dotted names. Those in `memo` are skipped."""
        memo = set() if memo is None else memo
        if self not in memo:
            if remove_duplicate:
                memo.add(self)
            yield prefix, self
            for name, child in self._attributes(Module).items():
                yield from child.named_modules(memo, _join(prefix, name), remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The modules directly below this one, with their names."""
        return _once_each(self._attributes(Module).items())

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted names. A shared one comes once."""
        return self._collect(Module._own_parameters, prefix, recurse, remove_duplicate)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted names. A shared one comes once."""
        return self._collect(Module._own_buffers, prefix, recurse, remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all below it."""
        return (module for _, module in self.named_modules())

    def children(self) -> Iterator[Module]:
        """The modules directly below this one."""
        return (child for _, child in self.named_children())

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, to give to an optimizer."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def get_submodule(self, target: str) -> Module:
        """The module with a dotted name."""
        return self._find("module", target, self.named_modules(remove_duplicate=False))

    def get_parameter(self, target: str) -> Parameter:
        """The parameter with a dotted name."""
        return self._find("parameter", target, self.named_parameters(remove_duplicate=False))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer with a dotted name."""
        return self._find("buffer", target, self.named_buffers(remove_duplicate=False))

    def _find(self, what: str, target: str, named: Iterable[tuple[str, T]]) -> T:
        known = dict(named)
        if target not in known:
            raise AttributeError(f"{type(self).__name__}: there is no {what} {target!r}: give one of {list(known)}")
        return known[target]

    # Changing the whole tree

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` with every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Set `training`, which dropout and batch norm read, here and in all modules below."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode is {mode!r}: give True or False")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw the parameters."""
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradients of the parameters, or fill them with zeros."""
        for parameter in self.parameters():
            if set_to_none:
                parameter.grad = None
            elif parameter.grad is not None:
                parameter.grad.detach_().zero_()

    def to(
        self,
        *args: Any,
        device: str | None = None,
        dtype: Any = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Move the parameters, gradients and buffers, and convert those that are floats. They stay the same objects."""
        device, dtype = parse_to(args, device, dtype)
        if dtype is not None and dtype.kind != "f":
            raise TypeError(f"to: a module cannot be converted to {dtype}: give a float dtype")
        for owner in (*self.parameters(), *self.buffers()):
            for tensor in (owner, owner.grad):
                if tensor is not None:
                    tensor.data = tensor.data.to(device=device, dtype=dtype if tensor.is_floating_point() else None)
        return self

    def cpu(self) -> Self:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: int | str | None = None) -> Self:
        """`to("cuda")`."""
        return self.to(as_cuda_device(device))

    share_memory = share_memory_

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing. To fuse a module's kernels, call what `minigrad.compile` returns for it."""

    def float(self) -> Self:
        """`to(float32)`."""
        return self.to(float32)

    def double(self) -> Self:
        """`to(float64)`."""
        return self.to(float64)

    def half(self) -> Self:
        """`to(float16)`."""
        return self.to(float16)

    # Saving and loading

    def _own_state(self) -> dict[str, Tensor]:
        saved = {name: buffer for name, buffer in self._own_buffers().items() if self._is_saved[name]}
        return {**self._own_parameters(), **saved}

    def state_dict(self, *, prefix: str = "", keep_vars: bool = False) -> dict[str, Tensor]:
        """The parameters and persistent buffers by name. They share the module's numbers: deepcopy for a snapshot."""
        named = self._collect(Module._own_state, "", recurse=True, remove_duplicate=False)
        return OrderedDict((prefix + name, tensor if keep_vars else tensor.detach()) for name, tensor in named)

    def load_state_dict(self, state_dict: Mapping[str, Tensor], strict: bool = True) -> IncompatibleKeys:
        """Copy numbers in. If anything does not fit, nothing is changed. Unless `strict`, keys may be left over."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(f"load_state_dict: got {type(state_dict).__name__}: give a dict, as state_dict() returns")
        own = dict(self._collect(Module._own_state, "", recurse=True, remove_duplicate=False))
        modules = self.named_modules(remove_duplicate=False)
        optional = {_join(path, name) for path, module in modules for name in module._optional_state}
        missing = [key for key in own if key not in state_dict and key not in optional]
        unexpected = [key for key in state_dict if key not in own]
        pairs = {key: (own[key], state_dict[key]) for key in own if key in state_dict}

        faults = []
        if strict and (missing or unexpected):
            faults.append(f"missing keys {missing} and unexpected keys {unexpected}: strict=False loads the rest")
        for key, (ours, theirs) in pairs.items():
            if not is_tensor(theirs):
                faults.append(f"{key!r} is {type(theirs).__name__}: convert it with minigrad.tensor()")
            elif theirs.shape != ours.shape and (theirs.shape, ours.shape) != ((1,), ()):  # Old files have no 0-d.
                faults.append(f"size mismatch: {key!r} has shape {theirs.shape}, but the module needs {ours.shape}")
        if faults:
            raise RuntimeError(
                "\n  ".join([f"load_state_dict: the state does not fit {type(self).__name__}:", *faults])
            )

        with no_grad():
            for ours, theirs in pairs.values():
                ours.copy_(theirs.reshape(ours.shape))
        return IncompatibleKeys(missing, unexpected)

    # Printing

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def _format_settings(self, *names: str) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._attributes(Module).items()]

    def __repr__(self) -> str:
        children = self._child_reprs()
        lines = "\n".join(filter(None, [self.extra_repr(), *children])).splitlines()
        if not children and len(lines) <= 1:
            return f"{type(self).__name__}({''.join(lines)})"
        indented = "".join(f"  {line}\n" for line in lines)
        return f"{type(self).__name__}(\n{indented})"

    # This comes last, because it hides the built-in in the class body.
    def type(self, dst_type: Any) -> Self:
        """`to`, for a dtype or a type such as `FloatTensor`."""
        dtype, device = dtype_and_device("type", dst_type)
        return self.to(device=device, dtype=dtype)


def is_followed(name: str, value: Any) -> bool:
    """Whether an attribute is minigrad's own state, whose changes a replay follows. None may become a tensor."""
    if name in ("training", "_before_forward", "_after_forward"):
        return True
    if isinstance(value, tuple):  # Such as the two states of an LSTM.
        return _holds_tensors(value)
    return value is None or isinstance(value, (Tensor, Module))


def _holds_tensors(value: Any) -> bool:
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, (tuple, list)) and any(map(is_tensor, items))


def _require_kind(name: str, value: Any, kind: type) -> None:
    if not isinstance(value, kind):
        hint = ": wrap it in nn.Parameter, or write with copy_() under no_grad()" if kind is Parameter else ""
        raise TypeError(f"Module: {name!r} must be a {kind.__name__} or None, not {type(value).__name__}{hint}")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _once_each(named: Iterable[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value
