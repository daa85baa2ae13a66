"""What the volume rules know: the claims of a pod, the volumes to be had, and those in use."""
