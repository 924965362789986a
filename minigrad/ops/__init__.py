"""The built-in ops, one family to a file. Users reach them through `minigrad` and `Tensor`."""
