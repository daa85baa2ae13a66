"""ProvisioningRequests, the templates that they name, and the bookings that answer them."""
