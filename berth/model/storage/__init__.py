"""Slim models of claims, volumes and their drivers."""
