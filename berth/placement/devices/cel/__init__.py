"""Device selectors: cel-python, with what Kubernetes adds to CEL. Slow to import, so import it late."""
