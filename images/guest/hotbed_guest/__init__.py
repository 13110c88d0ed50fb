"""The part of hotbed that lives in a sandbox. It needs Python 3.9 and the standard library alone."""
