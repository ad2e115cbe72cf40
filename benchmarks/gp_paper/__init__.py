"""The experiments of Xu et al., "High-Accuracy Wireless Traffic Prediction", GLOBECOM 2017."""
