"""Reading and writing by tensors of indices."""
