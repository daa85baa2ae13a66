"""Room for requests: sizing their templates, fitting their pod sets, and finding consumers their slots."""
