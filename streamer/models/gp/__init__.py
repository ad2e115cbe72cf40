"""The Toeplitz Gaussian process."""
