"""Equinox modules: layers, encoders, torsos and the networks made of them."""
