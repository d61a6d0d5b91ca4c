"""Triton's own `kernel[grid](...)` within `warpcell.triton.use`."""

import time

import numpy as np
import pytest
from conftest import torch_device

import warpcell

torch, triton, tl = map(pytest.importorskip, ["torch", "triton", "triton.language"])
TensorDescriptor = pytest.importorskip("triton.tools.tensor_descriptor").TensorDescriptor


@pytest.fixture
def device(runtime):
    return torch_device(runtime)


@triton.jit
def scale(y, x, factor, count, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + index, tl.load(x + index, index < count) * factor, index < count)


@triton.jit
def gather(y, x, y_stride, x_stride, BLOCK: tl.constexpr):
    index = tl.arange(0, BLOCK)
    tl.store(y + index * y_stride, tl.load(x + index * x_stride))


@triton.jit
def product(c, a, b, SIDE: tl.constexpr):
    tile = SIDE * tl.arange(0, SIDE)[:, None] + tl.arange(0, SIDE)[None, :]
    tl.store(c + tile, tl.dot(tl.load(a + tile), tl.load(b + tile)))


def test_a_kernel_runs_on_numpy_arrays(runtime):
    x, y = np.arange(100, dtype=np.float32), np.zeros(100, np.float32)
    with warpcell.triton.use(runtime):
        scale[lambda meta: (triton.cdiv(100, meta["BLOCK"]),)](y, x, 2.0, count=100, BLOCK=32)
        scale[(0,)](y, x, 5.0, 100, BLOCK=32)
    assert (y == 2 * x).all()


def test_a_bf16_product_is_exact(runtime, device):
    generator = torch.Generator().manual_seed(1)
    a, b = torch.randint(-4, 5, (2, 64, 64), generator=generator).to(device, torch.bfloat16)
    c = torch.zeros(64, 64, device=device)
    with warpcell.triton.use(runtime):
        compiled = product[(1,)](c, a, b, 64)
    assert "mma" in compiled.asm["ptx"] and torch.equal(c, a.float() @ b.float())


def test_a_stray_kernel_faults_and_the_next_session_works(runtime, device):
    x, both = torch.ones(64, device=device), torch.zeros(64, device=device)
    with pytest.raises(warpcell.Fault, match="`y`") as raised, warpcell.triton.use(runtime):
        scale[(1,)](both[:32], x, 2.0, 33, BLOCK=64)
    assert raised.value.code == "out-of-bounds" and not both[32:].any()
    with warpcell.triton.use(runtime):
        scale[(1,)](both, x, 3.0, 64, BLOCK=64)
    assert (both == 3).all()


def test_sessions_do_not_overlap(runtime):
    x, y = np.ones(4, np.float32), np.zeros(4, np.float32)
    with warpcell.triton.use(runtime):
        with pytest.raises(warpcell.Refused, match="already"), warpcell.triton.use(runtime):
            pass
        scale[(1,)](y, x, 2.0, 4, BLOCK=4)
    assert (y == 2).all()


def test_arrays_keep_their_strides(runtime, device):
    x, y = torch.arange(16.0, device=device).view(4, 4), torch.zeros(4, 4, device=device)
    with warpcell.triton.use(runtime):
        gather[(1,)](y[:, 1], x.t(), 4, x.t().stride(1), 4)
    assert y[:, 1].tolist() == [0, 4, 8, 12] and y.sum() == 24


def test_gaps_change_only_if_the_caller_allows_it(runtime, device):
    x, y = torch.ones(4, device=device), torch.zeros(8, device=device)
    with pytest.raises(warpcell.Fault, match="gaps of `y`"), warpcell.triton.use(runtime):
        gather[(1,)](y[::2], x, 1, 1, 4)
    assert not y[1::2].any()
    with warpcell.triton.use(runtime, writable_gaps=True):
        gather[(1,)](y[::2], x, 1, 1, 4)
    assert y.tolist() == [1] * 4 + [0] * 4


def test_what_the_caller_cannot_write_is_only_read(runtime, device):
    followed, frozen = torch.ones(4, device=device, requires_grad=True), np.ones(4, np.float32)
    frozen.flags.writeable = False
    for array, other in [
        (followed, torch.zeros(4, device=device)),
        (frozen, np.zeros_like(frozen)),
    ]:
        with warpcell.triton.use(runtime):
            scale[(1,)](other, array, 2.0, 4, BLOCK=4)
        with pytest.raises(warpcell.Fault, match="read-only"), warpcell.triton.use(runtime):
            scale[(1,)](array, other, 2.0, 4, BLOCK=4)
        assert (array.tolist(), other.tolist()) == ([1] * 4, [2] * 4)


def test_tuples_none_and_reinterpreted_arrays(runtime, device):
    @triton.jit
    def combine(y, pair, absent, bits):
        tl.static_assert(absent is None)
        tl.store(y, tl.load(pair[0]) * pair[1][0] + pair[1][1] + tl.load(bits))

    y, x = torch.zeros(1, device=device), torch.full([1], 3.0, device=device)
    bits = triton.reinterpret(torch.full([1], 0.5, device=device).view(torch.int32), tl.float32)
    with warpcell.triton.use(runtime):
        combine[(1,)](y, (x, (10, 1)), None, bits)
    assert y.item() == 31.5


def test_a_bf16_scalar(runtime, device):
    @triton.jit
    def put(y, value: tl.bfloat16):
        tl.store(y, value)

    y = torch.zeros(1, dtype=torch.bfloat16, device=device)
    with warpcell.triton.use(runtime):
        put[(1,)](y, -2.5)
    assert y.item() == -2.5


def test_descriptors_of_the_host_and_of_the_kernel(runtime, device):
    @triton.jit
    def move(target, x):
        source = tl.make_tensor_descriptor(x, [16, 32], [32, 1], [16, 16])
        target.store([0, 0], source.load([0, 16]))

    x, y = torch.arange(512.0, device=device).view(16, 32), torch.zeros(16, 32, device=device)
    with warpcell.triton.use(runtime):
        move[(1,)](TensorDescriptor.from_tensor(y[:, 16:], [16, 16]), x)
    assert torch.equal(y[:, 16:], x[:, 16:]) and not y[:, :16].any()


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_autotuning_passes_over_what_does_not_fit(runtime, device, library):
    configs = [triton.Config({"BLOCK": 64}, num_warps=warps) for warps in (64, 1, 2)]

    @triton.autotune(configs, key=[], restore_value=["x"])
    @triton.jit
    def increment(x, BLOCK: tl.constexpr):
        index = tl.arange(0, BLOCK)
        tl.store(x + index, tl.load(x + index) + 1)

    x = np.zeros(64, np.float32) if library == "numpy" else torch.zeros(64, device=device)
    with warpcell.triton.use(runtime):
        increment[(1,)](x)
    assert x.tolist() == [1] * 64 and increment.best_config.num_warps < 64


def test_the_sanitizer_finds_a_race_between_programs():
    @triton.jit
    def add_rows(sums, x, IS_ATOMIC: tl.constexpr):
        column = tl.arange(0, 128)
        row = tl.load(x + 128 * tl.program_id(0) + column)
        if IS_ATOMIC:
            tl.atomic_add(sums + column, row)
        else:
            tl.store(sums + column, tl.load(sums + column) + row)

    sums, x = np.zeros(128, np.float32), np.ones((4, 128), np.float32)
    with warpcell.triton.use(warpcell.Runtime(sanitize=True)):
        add_rows[(4,)](sums, x, True)
        add_rows[(1,)](sums, x, False)
        assert (sums == 5).all()
        with pytest.raises(warpcell.Fault, match="test_triton_driver.py") as raised:
            add_rows[(4,)](sums, x, False)
    assert raised.value.code == "data-race"


def test_launch_checks_what_a_kernel_was_compiled_for(runtime):
    x, y = np.ones(20, np.float32), np.zeros(16, np.float32)
    with warpcell.triton.use(runtime):
        kernel = warpcell.Kernel.from_triton(scale[(1,)](y, x, 2.0, 16, BLOCK=16))
    runtime.launch(kernel, [warpcell.writable(y), x[4:], 3.0, 16], grid=1)
    assert (y == 3).all()
    for wrong, words in [(x.astype(np.float64), "compiled for f32"), (x[1:], "multiple of 16")]:
        with pytest.raises(warpcell.Refused, match=words):
            runtime.launch(kernel, [warpcell.writable(y), wrong, 3.0, 16], grid=1)


def test_torch_compile_runs_fenced(runtime, device):
    def model(x):
        return torch.softmax(x.t() * 2, 1) + 1

    x, compiled = torch.linspace(0, 1, 128, device=device).view(8, 16), torch.compile(model)
    if device != "cpu":
        compiled(x)
    with warpcell.triton.use(runtime):
        torch.testing.assert_close(compiled(x), model(x))
    # Only Warpcell would refuse it.
    strict = warpcell.Runtime(runtime.device, {"kernels.ptx": 16})
    with pytest.raises(warpcell.Error, match="kernels.ptx"), warpcell.triton.use(strict):
        compiled(x)


def test_a_kernel_is_native_before_and_after_a_session(gpu):
    x, both = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    for factor in (2.0, 3.0):
        # This passes its view, but stays in the test's own tensor.
        scale[(1,)](both[:32], x, factor, 64, BLOCK=64)
        assert (both == factor).all()
        with pytest.raises(warpcell.Fault), warpcell.triton.use(gpu):
            scale[(1,)](both[:32], x, 9.0, 64, BLOCK=64)
        assert (both[32:] == factor).all()


def test_launches_are_queued_on_the_current_stream(gpu):
    x, y = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
    with warpcell.triton.use(gpu) as session, torch.cuda.stream(stream := torch.cuda.Stream()):
        scale[(1,)](y, x, 2.0, 64, BLOCK=64)
        x.fill_(0)
        session.wait()
        torch.cuda._sleep(1_000_000_000)
        x.fill_(1)
        scale[(1,)](y, x, 2.0, 64, BLOCK=64)
        assert not stream.query()
        assert y.tolist() == [2] * 64
        with pytest.raises(warpcell.Fault, match="out-of-bounds"):
            # The launch raises it only if the kernel has faulted before the call returns.
            scale[(1,)](y[:16], x, 2.0, 64, BLOCK=64)
            session.wait()
        scale[(1,)](y, x, 5.0, 64, BLOCK=64)
        assert y.tolist() == [5] * 64


def test_the_deadline_of_queued_kernels_moves_on_as_they_end(gpu):
    @triton.jit
    def dawdle(y, rounds):
        value = tl.load(y)
        for _ in range(rounds):
            value = tl.sin(value) + 1
        tl.store(y, value)

    y, hasty = torch.zeros(1, device="cuda"), warpcell.Runtime("cuda", {"timeout": "500ms"})
    with warpcell.triton.use(hasty) as session:
        dawdle[(1,)](y, 32)
        session.wait()
        # Each of these takes tens of milliseconds, and all together pass the deadline.
        for _ in range(40):
            dawdle[(1,)](y, 640_000)
            time.sleep(0.012)
        session.wait()
        # It would end by itself in a few seconds. The stop must not depend on a wait of Warpcell's.
        dawdle[(1,)](y, 32_000_000)
        torch.cuda.synchronize()
        with pytest.raises(warpcell.Limit, match="timeout"):
            session.wait()
