"""Starts gangs, and keeps them whole."""
