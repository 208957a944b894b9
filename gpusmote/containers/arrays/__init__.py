"""Arrays, tensors and sparse matrices, whose columns share one type."""
