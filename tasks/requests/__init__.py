"""The task that answers ProvisioningRequests."""
