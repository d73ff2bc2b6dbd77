"""Prints what a fingerprint and a module's path cost. It is no test. `PROBE` should be a release build."""

import ctypes

from modules import Module
from probe import library

library.nanoseconds_per_fingerprint.restype = ctypes.c_double
source = "".join(f"def f{depth}(): return f{depth + 1}()\n" for depth in range(28))
exec(source + "def f28(): return library.nanoseconds_per_fingerprint(100_000)", scope := {"library": library})
print(f"{min(scope['f0']() for _ in range(20)):.0f} ns for a fingerprint of 30 frames")

library.nanoseconds_per_module_path.restype = ctypes.c_double
model = Module()
for _ in range(5):
    model = Module(inner=model)
costs = (model(*["inner"] * 5, work=lambda: library.nanoseconds_per_module_path(100_000)) for _ in range(20))
print(f"{min(costs):.0f} ns for the path of a module within five others")
