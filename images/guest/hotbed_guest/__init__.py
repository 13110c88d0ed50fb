"""The guest: the part of hotbed that runs inside a sandbox. It needs only Python 3.9 and the standard library."""
