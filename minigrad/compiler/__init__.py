"""`compile`: capture a function once, fuse its kernels, and replay them."""
