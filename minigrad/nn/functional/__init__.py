"""Layers and losses as functions, which hold no state: `import minigrad.nn.functional as F`."""

from typing import TYPE_CHECKING

from minigrad.lazy import load_on_first_use
from minigrad.nn.functional.activations import (
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsigmoid,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from minigrad.nn.functional.adaptive_pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
)
from minigrad.nn.functional.basic import dropout, dropout2d, embedding, one_hot, scaled_dot_product_attention
from minigrad.nn.functional.classification import cross_entropy, nll_loss
from minigrad.nn.functional.convolution import conv1d, conv2d, conv_transpose1d, conv_transpose2d
from minigrad.nn.functional.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from minigrad.nn.functional.normalization import (
    batch_norm,
    cosine_similarity,
    layer_norm,
    normalize,
    pairwise_distance,
    rms_norm,
)
from minigrad.nn.functional.padding import pad
from minigrad.nn.functional.pooling import (
    avg_pool1d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
)
from minigrad.nn.functional.sampling import affine_grid, grid_sample
from minigrad.ops.linalg.products import linear

if TYPE_CHECKING:
    from minigrad.nn.functional.more_activations import (
        celu,
        glu,
        gumbel_softmax,
        hardshrink,
        hardsigmoid,
        hardswish,
        hardtanh,
        mish,
        prelu,
        selu,
        softmin,
        softshrink,
        softsign,
        tanhshrink,
        threshold,
    )
    from minigrad.nn.functional.patches import fold, unfold
    from minigrad.nn.functional.resizing import interpolate, pixel_shuffle, pixel_unshuffle, upsample
    from minigrad.nn.functional.sample_norms import group_norm, instance_norm

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "affine_grid",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "celu",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "fold",
    "gelu",
    "glu",
    "grid_sample",
    "group_norm",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "instance_norm",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pairwise_distance",
    "pixel_shuffle",
    "pixel_unshuffle",
    "prelu",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "tanh",
    "tanhshrink",
    "threshold",
    "unfold",
    "upsample",
]

load_on_first_use(__name__, "patches", "resizing", "sample_norms", "more_activations")
