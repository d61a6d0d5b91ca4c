//! Stand-ins for the headers that nvcc takes from the host's compiler, and NVRTC lacks.

use std::ffi::CString;
use std::sync::LazyLock;

/// The header that gives all which nvcc declares with no `#include`.
pub(super) const IMPLIED: &str = "stdint.h";

/// C's headers. `standard.h` serves for all of them.
#[rustfmt::skip]
const OF_C: &[&str] = &[
    "assert.h", "cassert", "float.h", "cfloat", "inttypes.h", "cinttypes", "limits.h", "climits", "math.h", "cmath",
    "memory.h", "stdbool.h", "stddef.h", "cstddef", "stdint.h", "cstdint", "stdio.h", "cstdio", "stdlib.h", "cstdlib",
    "string.h", "cstring", "sys/types.h", "time.h", "ctime", "ctype.h", "cctype", "errno.h", "stdarg.h", "unistd.h",
];

/// Headers of C++ that need no text of their own: NVRTC has the first two built in, and a kernel can use nothing of the
/// others, which files often include all the same.
#[rustfmt::skip]
const OF_NO_USE: &[&str] = &[
    "initializer_list", "new", "chrono", "fstream", "iomanip", "iostream", "random", "stdexcept", "string", "vector",
];

/// The headers of C++ that a kernel can use. CUDA has each under `cuda/std`, in the namespace `cuda::std`.
#[rustfmt::skip]
const OF_CPP: &[&str] = &[
    "array", "bit", "bitset", "complex", "concepts", "functional", "iterator", "limits", "numbers", "numeric", "optional",
    "ratio", "span", "tuple", "type_traits", "utility", "variant",
];

/// `<algorithm>` came to `cuda/std` late, but its parts that a kernel uses did not.
const ALGORITHM: &str = "#include <cuda/std/__algorithm_>";

/// All of CUB has host code. These are its parts for blocks and warps.
#[rustfmt::skip]
const CUB_IN_KERNELS: &[&str] = &[
    "block/block_adjacent_difference", "block/block_discontinuity", "block/block_exchange", "block/block_histogram",
    "block/block_load", "block/block_merge_sort", "block/block_radix_rank", "block/block_radix_sort",
    "block/block_reduce", "block/block_scan", "block/block_shuffle", "block/block_store", "warp/warp_exchange",
    "warp/warp_load", "warp/warp_merge_sort", "warp/warp_reduce", "warp/warp_scan", "warp/warp_store",
];

pub(super) struct StandIn {
    pub name: CString,
    pub text: CString,
}

pub(super) static STAND_INS: LazyLock<Vec<StandIn>> = LazyLock::new(|| {
    let as_std = |include: &str| {
        format!(
            "#include <{IMPLIED}>\n{include}\nnamespace std {{ using namespace ::cuda::std; }}\n"
        )
    };
    let of_c =
        OF_C.iter().chain(OF_NO_USE).map(|name| (*name, include_str!("standard.h").to_owned()));
    let of_cpp = OF_CPP.iter().map(|name| (*name, as_std(&format!("#include <cuda/std/{name}>"))));
    let cub = CUB_IN_KERNELS.iter().map(|part| format!("#include <cub/{part}.cuh>\n")).collect();
    let others = [("algorithm", as_std(ALGORITHM)), ("cub/cub.cuh", cub)];
    let c_string = |text: &str| CString::new(text).expect("no stand-in holds a NUL");
    let stand_in =
        |(name, text): (&str, String)| StandIn { name: c_string(name), text: c_string(&text) };
    of_c.chain(of_cpp).chain(others).map(stand_in).collect()
});
