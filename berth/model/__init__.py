"""Slim models: the parts of Kubernetes objects that decide where room goes."""
