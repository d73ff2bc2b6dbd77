"""NaNs that `--nans` has to report, and some that it must not."""

import functools
import math

from nans_forks import DEVICE, case, dirty_memory, main, torch

nn = torch.nn


def ones_but(value, shape, *positions, dtype=None):
    tensor = torch.ones(shape, dtype=dtype)
    for position in positions:
        tensor[position] = value
    return tensor


def start_cuda():
    """Tensors on the CPU are checked only from then on."""
    torch.ones(1).sum().item()


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


if DEVICE == "cuda":
    import triton
    import triton.language as tl
    from busy_stream import keep_busy

    @triton.jit
    def square_root(source, target):
        at = tl.arange(0, 64)
        tl.store(target + at, tl.sqrt(tl.load(source + at)))


@case("`aten::log` in `1.0`", "made 2 NaNs", "result[2, 5] is NaN", "float32 [4, 8]", count=2, position=[2, 5])
def forward_pass():
    model = nn.Sequential(nn.Identity(), nn.Sequential(Apply(lambda x: x.log())))
    result = model(ones_but(-1, (4, 8), (2, 5), (3, 0)))  # here
    # A second NaN gets no report, and the first is still there.
    assert (result * 0 / 0).isnan().all() and result.isnan().sum() == 2


@case("`aten::sqrt_`", "bfloat16 [1000, 50, 25]", count=1, position=[999, 3, 7])
def in_place_in_a_view():
    base = ones_but(-1, (50, 51, 1000), (3, 15, 999), (3, 14, 0), dtype=torch.bfloat16)
    base.permute(2, 0, 1)[:, :, 1::2].sqrt_()  # here


@case("`aten::acos`", count=1, position=[2_999_999])
def out_over_an_input():
    x = ones_but(2, 3_000_001, 3_000_000, dtype=torch.float64)[1:]
    torch.acos(x, out=x)  # here


@case("`aten::_foreach_div_`", "self[57][1] is NaN", count=1)
def one_of_a_list_beside_a_deliberate_nan():
    tensors, divisors = ([ones_but(0 if index == 57 else 1, 2000, 1) for index in range(70)] for _ in range(2))
    tensors[56].fill_(math.nan)
    torch._foreach_div_(tensors, divisors)  # here


@case("`aten::softmax`", "self[1, 0] was infinite", "that infinity came from `aten::exp` in `0`", count=4)
def after_an_infinity():
    model = nn.Sequential(Apply(torch.exp), Apply(lambda x: torch.cat([x + 1] * 40)[:2]), nn.Softmax(-1))
    model(ones_but(1000, (2, 4), (1, 0)))  # here


@case("`aten::softmax`", "came from `aten::masked_fill`", position=[1, 0])
def a_row_that_is_all_masked():
    torch.ones(2, 4).masked_fill(torch.arange(2)[:, None] == 1, -math.inf).softmax(-1)  # here


@case("`aten::to`", "float8_e4m3fnuz", position=[3])
def a_cast_that_has_no_infinity():
    ones_but(1000, 8, 3).to(torch.float8_e4m3fnuz)  # here


@case("`aten::div` in the backward pass of `1` (`SqrtBackward0`)", position=[3])
def backward_pass():
    model = nn.Sequential(nn.Identity(), Apply(torch.sqrt))
    x = ones_but(0, 8, 3).requires_grad_()
    (model(x) * x.detach()).sum().backward()


def train_scaled(loss_of, steps, scale):
    model, scaler = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8)), torch.amp.GradScaler(DEVICE, scale)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for step in range(steps):
        optimizer.zero_grad()
        with torch.autocast(DEVICE, torch.float16):
            loss = loss_of(model(torch.randn(4, 8)).float(), step)
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        (norm * 2).item()
    assert scaler.get_scale() < scale


@case("in the backward pass (`MulBackward0`)", "came from `aten::div` in the backward pass (`SqrtBackward0`)")
def a_real_nan_after_a_scalers_overflows():
    train_scaled(lambda y, step: y.sum() if step < 19 else (y * 0).sqrt().sum(), 20, 2.0**24)


@case("`aten::mm` in the backward pass", "that infinity came from")
def an_overflow_with_no_scaler():
    model = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)).half()
    (model(torch.randn(4, 8).half()).float().sum() * 1e9).backward()
    torch.optim.SGD(model.parameters()).step()


@case("on the CPU: `aten::div`", only="cuda", device=None)
def on_the_cpu():
    start_cuda()
    (torch.zeros(3, device="cpu") / 0).cuda() + 1  # here


@case("`aten::log`", only="cuda", position=[5])
def on_another_stream():
    x, stream = ones_but(-1, 8, 5), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        keep_busy(milliseconds=10)
        (x + 0).log()  # here


@case("`aten::add_` was given 1 NaN", "self[9]", "was `aten::empty_like`", only="cuda", in_input=True)
def in_a_triton_kernel_over_garbage():
    dirty_memory()
    x = ones_but(-1, 64, 9)
    y = torch.empty_like(x)
    square_root[(1,)](x, y)
    y += 1  # here


@case("`aten::item` was given 1 NaN", "compiled code", only="cuda")
def in_compiled_code():
    torch.compile(lambda x: x.log().sum())(ones_but(-1, 64, 9)).item()  # here


@case("in a graph on GPU 0: `aten::sqrt`", "captured from", only="cuda", position=[6])
def in_a_replay():
    x, graph = torch.ones(8), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (x * 2).sqrt()  # here
    for value in [1, 2, -1, -1, 3]:
        x[6] = value
        graph.replay()
        assert y.isnan().sum() == (value < 0)


@case()
def on_purpose():
    x, mask = torch.randn(4, 4), torch.eye(4, dtype=torch.bool)
    for own in [
        torch.full((4, 4), math.nan),
        torch.ones(4, 4).fill_(math.nan),
        x.masked_fill(mask, math.nan),
        torch.tensor([[math.nan] * 4] * 4),
        torch.where(mask, math.nan, x),
        x * math.nan,
        ones_but(math.nan, (4, 4), (0, 1)),
        nn.functional.pad(x[:3], (0, 0, 0, 1), value=math.nan),
        torch.full((4, 4), -1, dtype=torch.int32).view(torch.float32),
        torch.full((3000,), math.nan, device="cpu").to(DEVICE)[:16].view(4, 4),
    ]:
        layer = nn.Linear(4, 4)
        with torch.autocast(DEVICE, torch.bfloat16):
            layer(torch.stack([own] * 40).exp_()).sum().backward()
        torch.optim.Adam(layer.parameters()).step()
        assert layer.weight.isnan().any().item() and math.isnan(own.sum().item())


# Only there can a test choose all of the garbage.
@case(only="cuda")
def memory_that_nothing_has_written():
    dirty_memory()
    for buffer in [torch.empty(64, 64, dtype=dtype) for dtype in (torch.float16, torch.float32)]:
        dtype = buffer.dtype
        buffer[:3] = 1
        buffer.index_copy_(0, torch.tensor([5]), torch.ones(1, 64, dtype=dtype))
        nn.functional.layer_norm(buffer @ buffer.new_ones(64, 64), (64,))[:3].sum().item()
        torch.ones(1, dtype=dtype).resize_(4096).mul_(0)
        torch.add(torch.ones(5000), 1, out=torch.empty(0))
        assert buffer.isnan().any()


def allocate_over(value, allocate, dtype=torch.float32, device="cpu"):
    """Returns a tensor from `allocate` whose memory has just held `value`."""
    for _ in range(100):
        dirty = [torch.full((4096,), value, dtype=dtype, device=device) for _ in range(4)]
        addresses = [tensor.data_ptr() for tensor in dirty]
        del dirty
        if (tensor := allocate()).data_ptr() in addresses:
            return tensor
    raise AssertionError("the allocator does not reuse that memory")


@case()
def infinities_in_unwritten_cpu_memory():
    start_cuda()
    buffer = allocate_over(math.inf, lambda: torch.empty(4096, device="cpu"))
    buffer[:3] = 1
    assert (buffer * 0).isnan().any()


@case()
def an_attention_mask_in_unwritten_memory():
    for dtype in torch.float16, torch.bfloat16, torch.float32, torch.float64:
        rows = allocate_over(torch.finfo(dtype).min, functools.partial(torch.empty, 4096, dtype=dtype), dtype, DEVICE)
        rows[:3] = 1
        overflowed = (rows + 1) * 4
        assert (overflowed - overflowed).isnan().any()


@case("`aten::sub`", count=4093, position=[3])
def an_overflow_of_the_programs_own_mask():
    rows = torch.full((4096,), torch.finfo(torch.float32).min)
    rows[:3] = 1
    overflowed = (rows + 1) * 4
    overflowed - overflowed  # here


@case("`aten::mul`", count=1, position=[4095])
def a_list_with_an_infinity_in_reused_memory():
    start_cuda()
    data = allocate_over(math.inf, lambda: torch.tensor([1.0] * 4095 + [math.inf], device="cpu"))
    data * 0  # here


@case()
def masks_and_masked_formulas():
    mask = torch.full((8, 8), -math.inf).triu(1)
    x = torch.zeros(8, 8, requires_grad=True)
    (x + mask).softmax(-1).sum().backward()
    (x + mask).log_softmax(-1)[:, 0].sum().backward()
    for loss in x.norm(), x.norm(3, 1), x.std(), torch.zeros(8, 8) ** (x + 1), torch.xlogy(x.detach(), x + 1), x.prod():
        loss.sum().backward()
    assert x.grad.isfinite().all()


@case()
def a_scalers_overflows():
    # The scaler must be known under a `TorchFunctionMode`, and before its first step, which overflows in float32.
    with torch.device(DEVICE):
        train_scaled(lambda y, _: (y.softmax(-1) * 1e9).sum(), 20, 2.0**127)


@case(only="cuda")
def a_graph_with_padding_rows_and_a_side_stream():
    dirty_memory()
    rows, norm = torch.empty(16, 64), nn.LayerNorm(64)
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    with torch.no_grad(), torch.cuda.graph(graph):
        doubled = rows * 2
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            result = norm(doubled)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.stream(side):
            torch.empty(8)
    for _ in range(3000):
        rows[:3].normal_()
        graph.replay()
    assert result[:3].isfinite().all() and result[3:].isnan().all()


main()
