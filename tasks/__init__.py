"""Celery tasks: read state, call a pure decision, commit it, write it to the API."""
