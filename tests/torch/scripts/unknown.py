"""Loads a library, and prints what the observer says of it."""

import ctypes
import sys

from probe import library, take

ctypes.CDLL(sys.argv[1])
library.observe()
library.observe()
for event in take():
    print(event["refused"])
