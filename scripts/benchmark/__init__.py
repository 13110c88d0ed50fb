"""Times hotbed beside its peers, in one run and one image. docs/reference/speed.md explains the method."""
