//! Says first, where a compiler has stumbled over something that Warpcell leaves out on purpose, that it is not offered.

use warpcell_device::{Error, error};

/// How the headers of libraries that are not offered begin, and what people call each library.
const MISSING_LIBRARIES: [(&str, &str); 16] = [
    ("cublas", "cuBLAS"),
    ("cudnn", "cuDNN"),
    ("cufft", "cuFFT"),
    ("cusparse", "cuSPARSE"),
    ("cusolver", "cuSOLVER"),
    ("npp", "NPP"),
    ("nccl", "NCCL"),
    ("nvrtc", "NVRTC"),
    ("nvml", "NVML"),
    ("nvjpeg", "nvJPEG"),
    ("omp.h", "OpenMP"),
    ("mpi.h", "MPI"),
    ("GL/", "OpenGL"),
    ("ATen/", "this header of PyTorch"),
    ("c10/", "this header of PyTorch"),
    ("torch/", "this header of PyTorch"),
];

/// The namespaces of `torch/extension.h`.
const TORCH_NAMESPACES: [&str; 4] = ["torch", "at", "c10", "pybind11"];

const WHAT_EXTENSIONS_HAVE: &str =
    "an extension can make, view, copy and cast tensors, and computes with kernels of its own";

pub(crate) fn explain(error: Error) -> Error {
    let of_torch = || {
        let missing = error.message.lines().find_map(missing_from_torch)?;
        Some(format!("{missing} is not offered: {WHAT_EXTENSIONS_HAVE}"))
    };
    let of_library = missing_library(&error.message).map(|it| format!("{it} is not offered"));
    match of_library.or_else(of_torch) {
        Some(reason) => error!(CompileError, "{reason}\n{error}"),
        None => error,
    }
}

fn missing_library(message: &str) -> Option<&'static str> {
    let (_, header) = message.split_once("fatal error: '")?;
    let known = MISSING_LIBRARIES.iter().find(|(start, _)| header.starts_with(start));
    known.filter(|_| header.contains("' file not found")).map(|(_, library)| *library)
}

/// Reads one line of NVIDIA's front end, or of clang.
fn missing_from_torch(line: &str) -> Option<String> {
    let has = |words: &str| line.contains(words);
    if (has("operand types are:") || has("invalid operands to binary")) && has("::Tensor") {
        return Some("arithmetic on tensors".into());
    }
    let mut quoted = line.split_once("error")?.1.split(['"', '\'']).skip(1).step_by(2);
    let (first, second) = (quoted.next()?, quoted.next()?);
    let (owner, member) = match () {
        () if has("has no member") => (first, second),
        () if has("no member named") || has("no type named") => (second, first),
        () => return None,
    };
    let is_of_torch = TORCH_NAMESPACES.contains(&owner.split("::").next()?);
    is_of_torch.then(|| format!("`{owner}::{member}`"))
}
