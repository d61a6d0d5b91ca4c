from types import SimpleNamespace

import numpy as np
import pytest

import warpcell

# Stores `n`, the threads of its block, its shared bytes, and whether each hidden pointer is null.
PTX = """
.version 8.0
.target sm_80
.address_size 64
.entry report(.param .u64 out, .param .u32 n, .param .u64 scratch, .param .u64 profile) {
    .reg .u64 %a<3>; .reg .u32 %r<5>;
    ld.param.u64 %a0, [out]; ld.param.u64 %a1, [scratch]; ld.param.u64 %a2, [profile];
    ld.param.u32 %r0, [n]; mov.u32 %r1, %ntid.x; mov.u32 %r2, %dynamic_smem_size;
    set.eq.u32.u64 %r3, %a1, 0; set.eq.u32.u64 %r4, %a2, 0;
    st.global.u32 [%a0], %r0; st.global.u32 [%a0+4], %r1; st.global.u32 [%a0+8], %r2;
    st.global.u32 [%a0+12], %r3; st.global.u32 [%a0+16], %r4;
    ret;
}
"""
STAND_IN = SimpleNamespace(
    asm={"ptx": PTX},
    metadata=SimpleNamespace(
        name="report", num_warps=2, shared=512, global_scratch_size=64, profile_scratch_size=0
    ),
    src=SimpleNamespace(
        fn=SimpleNamespace(arg_names=["out", "stride", "n", "BLOCK"]),
        signature={"out": "*i32", "stride": "constexpr", "n": "i32", "BLOCK": "constexpr"},
        constants={(1,): 1, (3,): 64},
        attrs={(2,): [["tt.divisibility", 16]]},
    ),
)


def test_the_launch_comes_from_the_metadata(runtime):
    kernel, out = warpcell.Kernel.from_triton(STAND_IN), np.zeros(5, np.int32)
    for rest in ([1, 32], [1, 32, 64]):
        runtime.launch(kernel, [warpcell.writable(out), *rest], grid=1)
        assert out.tolist() == [32, 64, 512, 0, -1]
    for rest, words in [
        ([2, 32], "`stride` = 1"),
        ([1, 33], "multiple of 16"),
        ([1, 2**40], "must be i32"),
    ]:
        with pytest.raises(warpcell.Refused, match=words):
            runtime.launch(kernel, [out, *rest], grid=1)
    with pytest.raises(TypeError, match="out, stride, n, BLOCK"):
        runtime.launch(kernel, [out, 32], grid=1)
