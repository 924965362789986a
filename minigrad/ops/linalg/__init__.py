"""Matrix products, and the patches that make a convolution one."""
