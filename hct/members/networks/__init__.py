"""The Keras side of the network learners. Importing any module here loads TensorFlow, quietly."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its results vary with the processor, and it says so aloud
os.environ["KERAS_BACKEND"] = "tensorflow"
