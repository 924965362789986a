"""What `torch.version` says of a build: there is no CUDA in this one."""

cuda = None
hip = None
