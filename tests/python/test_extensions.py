"""The extension in `extensions/`, called on PyTorch's tensors. PyTorch says what is right."""

import numpy as np
import pytest
from conftest import FROZEN, PLUGINS, torch_device

import warpcell

torch = pytest.importorskip("torch")
BUILT = PLUGINS / "extension.wasm"
pytestmark = pytest.mark.skipif(not BUILT.exists(), reason="the extension is not built")
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = [*FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


@pytest.fixture(scope="session")
def extension(runtime):
    return warpcell.torch.load_built(BUILT, runtime=runtime)


@pytest.fixture
def device(runtime):
    return torch_device(runtime)


@pytest.fixture
def matrix(device):
    return torch.arange(12.0, device=device).reshape(3, 4)


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, check_stride=expected.numel() > 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_kernel_is_dispatched_by_type(extension, matrix, dtype):
    x = matrix.to(dtype).t()
    assert_same(extension.scale(x), x.contiguous() * 2 + 1)
    assert_same(extension.scale(factor=0.5, x=x), x.contiguous() * 0.5 + 1)


def test_a_failed_check_is_a_runtime_error(extension, matrix):
    with pytest.raises(RuntimeError, match=r"a tensor of \[1, 3, 4\] and Float on cuda:0"):
        extension.scale(matrix[None])
    with pytest.raises(warpcell.Failed, match="\"scale\" not implemented for 'Int'"):
        extension.scale(matrix.int())
    with pytest.raises(RuntimeError, match="Float.*Double"):
        extension.poke(matrix.double(), 0)


VIEWS = [
    ("view", [6, -1], lambda x: x.view(6, -1)),
    ("reshape", [4, 6], lambda x: x.reshape(4, 6)),
    ("flatten", [1, -1], lambda x: x.flatten(1, -1)),
    ("squeeze", [], lambda x: x.squeeze()),
    ("squeeze", [0], lambda x: x.squeeze(0)),
    ("unsqueeze", [-2], lambda x: x.unsqueeze(-2)),
    ("permute", [3, 0, 2, 1], lambda x: x.permute(3, 0, 2, 1)),
    ("transpose", [0, -1], lambda x: x.transpose(0, -1)),
    ("expand", [2, -1, 5, -1, -1], lambda x: x.expand(2, -1, 5, -1, -1)),
    ("narrow", [2, 1, 2], lambda x: x.narrow(2, 1, 2)),
    ("select", [3, -1], lambda x: x.select(3, -1)),
    ("slice", [3, 1, 99, 2], lambda x: x[..., 1:99:2]),
    ("split", [3, 3], lambda x: x.split(3, 3)),
    ("chunk", [2, 2], lambda x: x.chunk(2, 2)),
    ("unbind", [0], lambda x: x.unbind(0)),
    ("contiguous", [], lambda x: x.contiguous()),
    ("clone", [], lambda x: x.clone()),
    ("zeros_like", [], torch.zeros_like),
    ("round_trip", [], lambda x: x.clone()),
]
LAYOUTS = {
    "compact": lambda flat: flat[:24].view(2, 1, 3, 4),
    "permuted": lambda flat: flat[:24].view(4, 1, 3, 2).transpose(0, 3),
    "sliced": lambda flat: flat.view(2, 1, 3, 8)[..., 1::2],
    "broadcast": lambda flat: flat[:4].expand(2, 1, 3, 4),
}


def shares_memory(tensor, other):
    return tensor.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()


def telling_strides(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_views_and_copies_are_pytorchs(extension, device, layout):
    x = LAYOUTS[layout](torch.arange(48.0, device=device))
    for method, given, own in VIEWS:
        try:
            expected = own(x)
        except RuntimeError:
            with pytest.raises(RuntimeError):
                extension.apply(method, x, given)
            continue
        parts = expected if isinstance(expected, tuple) else [expected]
        for got, part in zip(extension.apply(method, x, given), parts, strict=True):
            assert torch.equal(got, part), method
            assert telling_strides(got) == telling_strides(part), method
            is_alias = shares_memory(part, x) and (layout != "sliced" or got is x)
            assert shares_memory(got, x) == is_alias, method


@pytest.mark.parametrize(
    "method, given",
    [("view", [5]), ("permute", [0, 0]), ("select", [0, 3]), ("narrow", [1, 3, 2])]
    + [("transpose", [0, 2]), ("expand", [3, 5]), ("view", [2**62, 2**62]), ("split", [0, 0])],
)
def test_a_view_that_cannot_be_is_an_error(extension, matrix, method, given):
    with pytest.raises(RuntimeError):
        extension.apply(method, matrix, given)


@pytest.mark.parametrize("source", TYPES)
def test_casts_are_pytorchs(extension, device, source):
    x = torch.tensor([0, 0.4, 1, 2.5, 3.3, 100.7, 127], dtype=torch.float64).to(device, source)
    for target in TYPES:
        assert_same(extension.cast(x, target), x.to(target))


def test_a_tensor_is_retyped_and_copied_with_broadcasting(extension, matrix):
    assert_same(extension.retype(matrix, torch.int16), matrix.view(torch.int16))
    row = torch.arange(3, device=matrix.device)
    target = matrix.t()
    assert extension.copy(target, row) is target
    assert matrix.tolist() == [[0] * 4, [1] * 4, [2] * 4]


def test_factories(extension, device):
    like = torch.zeros(2, dtype=torch.float16, device=device)
    expected = [
        like.new_ones(2, 3),
        like.new_full([2], 7, dtype=torch.int32),
        torch.full([1], 2.5),
        torch.arange(1, 8, 3, device=device),
        like.new_tensor([1.5, 2.5]),
        like.new_empty(0, 4, dtype=torch.int32),
        torch.full_like(like, -3),
    ]
    for got, tensor in zip(extension.factories(like), expected, strict=True):
        assert_same(got, tensor)


def test_other_arguments_and_results(extension, matrix):
    got = extension.scalars(1, 2**40, 3, True, "two words é", (4, 5), (6, 7.5))
    assert got == (2, 2**40 + 1, 1.5, False, "two words é\x1b", [4, 5], 7.5)
    other = matrix.clone()
    assert extension.first_given(matrix, [other]) is matrix
    assert extension.first_given(None, (other, matrix)) is other
    assert extension.first_given(None, []) is None
    assert [extension.describe(1), extension.describe(matrix)] == ["an integer", "a tensor"]
    assert extension.item(matrix[1, 2]) == 6
    assert (extension.__doc__, extension.scale.__doc__) == ("For the tests", "Scales and adds one")


def test_wrong_arguments_are_a_type_error(extension, matrix):
    for arguments in [(), (matrix, "0"), (matrix, 0.5), (matrix, 2**31), (matrix, 0, 0), (0, 0)]:
        with pytest.raises(TypeError, match="poke"):
            extension.poke(*arguments)
    with pytest.raises(TypeError, match="argument 2"):
        extension.poke(matrix, object())


def test_host_code_reaches_a_cpu_tensor(extension, runtime, matrix):
    counts = torch.arange(3)
    if runtime.device.startswith("cuda"):
        extension.double_on_host(counts, matrix)
        assert counts.tolist() == [0, 2, 4]
    else:
        # With no GPU, every argument stands for a CUDA tensor.
        with pytest.raises(warpcell.Error):
            extension.double_on_host(counts, matrix)


def test_a_stray_kernel_faults_and_the_module_goes_on(extension, matrix):
    with pytest.raises(warpcell.Fault, match="poke_kernel") as raised:
        extension.poke(matrix[1], 4)
    assert raised.value.code == "out-of-bounds" and "argument 1" in raised.value.message
    assert matrix[2, 0] == 8
    extension.poke(matrix[1], 3)
    assert matrix[1, 3] == -1


def test_gaps_change_only_if_the_caller_allows_it(extension, runtime, matrix):
    expected = matrix.clone()
    extension.number(matrix[:, 1::2])
    expected[:, 1::2] += torch.tensor([[0, 1], [10, 11], [20, 21]], device=matrix.device)
    assert_same(matrix, expected)
    with pytest.raises(warpcell.Fault, match="gaps of `argument 1`"):
        extension.poke(matrix[:, 0], 1)
    assert_same(matrix, expected)
    extension.poke(warpcell.writable(matrix[:, 0], gaps=True), 1)
    warpcell.torch.load_built(BUILT, runtime=runtime, writable_gaps=True).poke(matrix[:, 0], 2)
    assert matrix[0].tolist() == [0, -1, -1, 4]


def test_a_tensor_that_autograd_follows_is_only_read(extension, matrix):
    matrix.requires_grad_()
    assert_same(extension.scale(matrix), matrix.detach() * 2 + 1)
    with pytest.raises(warpcell.Fault, match="read-only"):
        extension.poke(matrix, 0)
    with torch.no_grad():
        extension.poke(matrix, 0)
    assert matrix[0, 0] == -1


def test_a_view_is_no_way_to_what_may_not_change(extension, matrix):
    for argument in (matrix[:, ::2], matrix.requires_grad_()):
        view = extension.apply("transpose", argument, [0, 1])[0]
        assert torch.equal(view, argument.t()) and not shares_memory(view, matrix)


def test_a_numpy_argument_comes_back_beside_a_tensor(extension):
    assert extension.first_given(np.arange(3), [torch.ones(1)]).tolist() == [0, 1, 2]


def test_parts_of_one_result_share_one_download(extension):
    first, second = extension.apply("unbind_on_host", np.eye(2, dtype=np.float32), [])
    assert second.numpy().ctypes.data - first.numpy().ctypes.data == 8


def test_an_extension_keeps_its_own_tensors_but_not_its_arguments(extension, matrix):
    extension.keep(matrix, True)
    assert_same(torch.from_dlpack(extension.kept()), matrix)
    extension.keep(matrix, False)
    with pytest.raises(warpcell.Error):
        extension.kept()


def test_what_it_prints_stays_text(extension, capsys):
    extension.say("red \x1b[31m")
    shown = capsys.readouterr().out
    assert "red" in shown and "\x1b" not in shown


def test_a_call_keeps_the_order_of_the_current_stream(gpu):
    extension, x = warpcell.torch.load_built(BUILT, runtime=gpu), torch.zeros(4, device="cuda")
    extension.scale(x)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        assert extension.scale(x).tolist() == [7] * 4


def test_the_sanitizer_finds_a_sum_that_starts_from_nothing():
    runtime = warpcell.Runtime(sanitize=True)
    extension, x = warpcell.torch.load_built(BUILT, runtime=runtime), torch.ones(8)
    assert extension.total(x, True) == 8
    with pytest.raises(warpcell.Fault, match="uninitialized"):
        extension.total(x, False)


def test_an_extension_that_a_release_built_still_opens(runtime, device):
    built = warpcell.torch.load_built(FROZEN.parent / "1.1.0/extension.wasm", runtime=runtime)
    x = torch.arange(3.0, device=device)
    assert_same(built.shifted(x, 2), x + 2)
    with pytest.raises(RuntimeError, match="it takes a vector"):
        built.shifted(x[None], 2)
