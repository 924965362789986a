"""Values, ops and dispatch: what runs a kernel. It knows no Tensor."""
