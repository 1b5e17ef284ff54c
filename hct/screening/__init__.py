"""What a stored model knows of its training patients: cautions, drift and overlap."""
