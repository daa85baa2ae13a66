"""Room for requests: measuring their templates, fitting their pod sets, and seating their consumers."""
