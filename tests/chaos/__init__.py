"""The fault suite: real processes under load, injected faults, and a checker that trusts none of them."""
