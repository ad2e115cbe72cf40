"""The experiments of Zhu, Xu and Li on PON traffic and an LSTM with Swish."""
