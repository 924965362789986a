"""`compile`, which runs a function on a queue of deferred kernels, and its replays, which skip the Python."""
