"""Helpers for the book. The public names are listed in ``__init__.pyi`` and load on first use."""

import os
import warnings

import lazy_loader

# Keras and TensorFlow read these once, at start-up, so they are set before either is imported.
os.environ.setdefault("KERAS_BACKEND", "tensorflow")
# Threads and oneDNN change the order of sums, and so a trained network's fingerprint.
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Importing shap in a notebook asks, in red, for progress-bar widgets that nothing here uses.
warnings.filterwarnings("ignore", "IProgress not found")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
