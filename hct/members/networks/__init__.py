"""What the network learners share. Only `training` loads TensorFlow; prediction runs on NumPy."""
