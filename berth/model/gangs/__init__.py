"""How pods ask to start together: by annotation, or through a PodGroup."""
