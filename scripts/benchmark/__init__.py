"""Times hotbed beside its peers, in one run. docs/speed.md explains the method."""
