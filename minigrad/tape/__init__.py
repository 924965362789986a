"""A tensor's state, the tape that `apply` records, and the backward pass. Read these first."""
