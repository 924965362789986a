"""Differentiation: gradients to any order, custom functions, and checks."""

from minigrad.autograd import functional
from minigrad.autograd.checks import gradcheck, gradgradcheck
from minigrad.autograd.debugging import detect_anomaly, set_detect_anomaly
from minigrad.autograd.function import Function
from minigrad.autograd.picture import graph, keep_values
from minigrad.autograd.variable import Variable
from minigrad.tape.backward import backward, grad

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "keep_values",
    "set_detect_anomaly",
]
