"""WebGPU, through the `wgpu` package. Only `startup` is imported before that package is known to be there."""
