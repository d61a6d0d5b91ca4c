"""`load_inline` itself, and extensions that misbehave. None of this needs PyTorch."""

import numpy as np
import pytest
from conftest import needs_toolchain

import warpcell
from warpcell import _extension, _strided, _words

DECLARATION = "torch::Tensor shift(torch::Tensor x);"
SHIFT = """
__global__ void shift_kernel(const float* x, float* y, int stride) {
    y[threadIdx.x] = x[threadIdx.x * stride] + AMOUNT;
}
torch::Tensor shift(torch::Tensor x) {
    auto y = torch::empty({x.size(0)}, x.options());
    shift_kernel<<<1, x.size(0)>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.stride(0));
    return y;
}
"""


@needs_toolchain
def test_it_takes_pytorchs_arguments_and_runs_on_numpy(tmp_path):
    runtime = warpcell.Runtime("cpu")
    module = warpcell.torch.load_inline(
        "shifts",
        DECLARATION,
        SHIFT,
        functions={"shift": 'Adds "some"'},
        extra_cuda_cflags=["-O3 -DAMOUNT=1", "-D", "AMOUNT=(2+1)"],
        build_directory=tmp_path,
        verbose=True,
        runtime=runtime,
    )
    x = np.arange(6, dtype=np.float32)
    assert (module.__name__, module.shift.__doc__) == ("shifts", 'Adds "some"')
    assert module.shift(x[::2]).numpy().tolist() == [3, 5, 7]
    again = warpcell.torch.load_built(tmp_path / "shifts.wasm", runtime=runtime)
    assert isinstance(again.shift(x), warpcell.Tensor)
    with pytest.raises(warpcell.Refused, match="`argument 1`: a stride is negative"):
        module.shift(x[::-1])


@needs_toolchain
@pytest.mark.parametrize("file", ["cpp_sources", "cuda_sources"])
@pytest.mark.parametrize(
    "body, words",
    [
        ("torch::matmul(x, x)", "`torch::matmul` is not offered"),
        ("x.sum()", "Tensor::sum` is not offered"),
        ("x + x", "arithmetic on tensors is not offered"),
    ],
)
def test_a_computing_operator_is_not_offered(file, body, words):
    sources = {"cpp_sources": "", file: f"\ntorch::Tensor f(torch::Tensor x) {{ return {body}; }}"}
    with pytest.raises(warpcell.Refused, match=words) as raised:
        warpcell.torch.load_inline("computes", **sources, runtime=warpcell.Runtime("cpu"))
    assert raised.value.code == "compile-error"
    assert any(place in raised.value.message for place in ("main.cpp:2", "cuda.cu(2)"))


def test_a_library_that_is_no_module_is_refused():
    with pytest.raises(warpcell.Refused, match="not offered"):
        warpcell.torch.load_inline("library", "", is_python_module=False)


def read(answer):
    """Reads an answer as if the extension had been lent four floats, and had made no output."""
    runtime = warpcell.Runtime("cpu")._native
    lent = _strided.describe(runtime, "x", np.arange(4, dtype=np.float32), True, False)
    results = _extension._Results(runtime, _extension._Arguments(runtime, [lent]), {})
    return _words.read_answer(answer, results.tensor)[1]


F32 = _words.DTYPES.index("f32")


def test_an_honest_answer_is_read():
    number, view = read(f"returned tuple 2 int -5 view 0 1 {F32} 1 1 3 1")
    assert (number, view.numpy().tolist()) == (-5, [1, 2, 3])


@pytest.mark.parametrize(
    "value",
    [
        "",
        "int",
        f"int {2**63}",
        f"list {2**62} none",
        "list 1 " * 10_000 + "none",
        "list 300000" + " none" * 300_000,
        "text xZZ",
        "dtype 99",
        f"view 0 1 {F32} 2 1 3 1",
        f"view 0 1 {F32} -1 1 1 1",
        f"view 1 1 {F32} 0 1 1 1",
        f"view 0 1 {F32} 0 1 {2**62} 0",
        f"view 0 1 {F32} 0 2 {2**32} {2**32} {2**32} {2**32}",
        f"view 0 1 {F32} 0 33" + " 1 1" * 33,
        f"tensor 0 1 {F32} 0 1 1 1",
        f"empty 0 1 {F32} 0 1 1 1",
        f"empty 0 1 {F32} 0 3 0 1 {2**62} 1 {2**62} 1",
    ],
    ids=lambda value: value[:40],
)
def test_a_forged_answer_reaches_no_memory(value):
    with pytest.raises(warpcell.Failed, match="makes no sense"):
        read(f"returned {value}")


@pytest.mark.parametrize("answer", [f"threw view 0 1 {F32} 0 0", "bad-call int 1", "other text x"])
def test_a_failure_gives_its_reason_as_text(answer):
    with pytest.raises(warpcell.Failed, match="makes no sense"):
        read(answer)
