"""The Swish-LSTM."""
