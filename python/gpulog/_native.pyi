from collections.abc import Sequence
from typing import Any, Literal, TypedDict, final

DEVICE_HEADER: str
SCRATCH_BYTES: int
VERSION: str

@final
class Message:
    """One message that one GPU thread printed. `str(message)` is `text`."""

    @property
    def text(self) -> str:
        """The formatted text, as `printf` would print it, including any newline."""
    @property
    def args(self) -> tuple[Any, ...]:
        """The exact values of the arguments, before formatting."""
    @property
    def block(self) -> tuple[int, int, int]:
        """The block's (x, y, z) coordinates in the grid."""
    @property
    def thread(self) -> tuple[int, int, int]:
        """The thread's (x, y, z) coordinates in its block."""
    @property
    def kernel(self) -> str | None:
        """The kernel's name, or None if it is uncertain."""
    @property
    def level(self) -> Literal["error", "warn", "info", "debug", "trace"]:
        """The message's level. A `printf` has the level "info"."""
    @property
    def file(self) -> str | None:
        """The source file of a message from one of gpulog's macros, or None if it is unknown."""
    @property
    def line(self) -> int | None:
        """The line number in `file`, or None if it is unknown."""
    @property
    def launch(self) -> int:
        """A number that identifies the kernel launch on its GPU. All replays of a graph node share one number."""
    @property
    def time_ns(self) -> int:
        """When the message was printed, in nanoseconds since the epoch, like `time.time_ns()`."""
    @property
    def device(self) -> int | None:
        """The GPU's ordinal, or None if it is unknown."""

@final
class Batch:
    def __len__(self) -> int: ...
    def messages(self) -> list[Message]: ...
    def other(self) -> bytes | None: ...

@final
class Listener:
    def wait(self, seconds: float) -> None: ...
    def take(self) -> list[Batch]: ...
    def stop(self) -> list[Batch]: ...

@final
class Shim:
    @staticmethod
    def find() -> Shim | None: ...
    @staticmethod
    def load(path: str) -> Shim: ...
    def set(self, flag: str, value: str) -> str | None: ...
    def get(self, flag: str) -> str | None: ...
    def is_filtered(self) -> bool: ...
    def listen(self, role: Literal["collector", "printer", "watcher"]) -> Listener: ...
    def flush(self) -> None: ...
    def synchronize(self) -> None: ...
    def last_error(self) -> bytes | None: ...
    def take_error(self) -> bytes | None: ...

@final
class File:
    def __init__(self, path: str) -> None: ...
    def state(self) -> str: ...
    def overwritten(self) -> int: ...
    def verdict(self) -> str: ...
    def batches(self) -> list[Batch]: ...
    def whereabouts(self) -> tuple[str, bytes]: ...

@final
class Lines:
    def __init__(self, format: str, skips_tensors: bool) -> None: ...
    def add(self, batch: Batch) -> list[tuple[Message, bytes]]: ...
    def finish(self) -> list[tuple[Message, bytes]]: ...

@final
class Array(TypedDict):
    name: str
    operand: int
    program: tuple[int, int, int]
    kernel: str | None
    shape: list[int]
    dtype: str
    values: bytes
    present: bytes
    has_all_threads: bool
    doubt: str | None

@final
class Logged(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    widened_dtype: str
    extremes: bytes
    nans: int
    infinities: int
    values: bytes

@final
class Tensors:
    def add(self, batch: Batch) -> None: ...
    def add_with_logged(self, batch: Batch) -> None: ...
    def take(self) -> list[Array | Logged]: ...
    def take_older(self) -> list[Array]: ...

@final
class NamedTensor:
    def __init__(self, name: str, dtype: str, shape: Sequence[int]) -> None: ...
    @property
    def widened_dtype(self) -> str: ...

@final
class CpuScan:
    def __init__(self, tensor: NamedTensor) -> None: ...
    def add(self, elements: bytes) -> None: ...
    def message(self) -> Batch: ...
    def failure(self) -> str | None: ...

class Place(TypedDict):
    device: int
    stream: int
    address: int
    strides: Sequence[int]
    scratch: int

def assert_finite_on_gpu(tensor: NamedTensor, place: Place) -> None: ...
def check_settings(given: dict[str, str]) -> None: ...
def columns(batches: list[Batch]) -> list[tuple[str, str, list[bytes]]]: ...
def is_any_shim_loaded() -> bool: ...
def is_driver_loaded() -> bool: ...
def log_on_gpu(tensor: NamedTensor, place: Place) -> None: ...
def preload_tensor_kernels(shim: Shim) -> None: ...
def setting_kinds() -> dict[str, str]: ...
def wait_at_most(shim: Shim, seconds: float) -> bool: ...
