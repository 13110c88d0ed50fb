"""Times hotbed beside its peers, in one run and one image. docs/speed.md explains the method."""
