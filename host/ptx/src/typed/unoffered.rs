//! Says why a name that PTX or CUDA provides is refused, in the words of the CUDA C++ that leads to it. The author of a
//! kernel has seldom seen its PTX.

use super::cpp_name::quote_function;
use crate::error::quote;

/// The special registers of PTX that are not a [`Special`](super::Special), without their numbers.
const OTHER_REGISTERS: &[&str] = &["%envreg", "%pm", "%aggr_smem_size", "%current_graph_exec"];
const CLUSTER_REGISTERS: &[&str] = &[
    "%clusterid",
    "%nclusterid",
    "%cluster_ctaid",
    "%cluster_nctaid",
    "%cluster_ctarank",
    "%cluster_nctarank",
    "%is_explicit_cluster",
];
/// We offer their `.x`, `.y` and `.z`.
const VECTOR_REGISTERS: &[&str] = &["%tid", "%ntid", "%ctaid", "%nctaid"];

/// For a name that is not declared, and is no special register that we offer.
pub(super) fn register(name: &str) -> String {
    let quoted = quote(name);
    let feature = match name {
        // The driver passes the address of a cooperative launch's barrier in these two.
        "%envreg1" | "%envreg2" => {
            "the grid barrier of cooperative groups (`this_grid().sync()`) is"
        }
        // From sm_80 on, such tiles meet in shared memory that the driver reserves.
        "%reserved_smem_offset_1" => {
            "tiles of more than 32 threads in cooperative groups (such as `tiled_partition<64>`) are"
        }
        _ if CLUSTER_REGISTERS.contains(&name) => "clusters are",
        _ if VECTOR_REGISTERS.contains(&name) => {
            return format!(
                "the special register {quoted} is supported only with `.x`, `.y` or `.z`"
            );
        }
        _ if is_other_register(name) => {
            return format!("the special register {quoted} is not supported");
        }
        _ => return format!("{quoted} is neither declared nor a special register"),
    };
    format!("{feature} not supported; the kernel reads the special register {quoted}")
}

fn is_other_register(name: &str) -> bool {
    let stem = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '_');
    OTHER_REGISTERS.contains(&stem) || name.starts_with("%reserved_smem_offset_")
}

/// For a call to a function that the module only declares.
pub(super) fn function(symbol: &str) -> String {
    let undefined = format!("{} is not defined in this module", quote_function(symbol));
    let feature = match symbol {
        "malloc" | "free" => "`malloc`, `free`, `new` and `delete` in a kernel are",
        _ if symbol.starts_with("cudaLaunchDevice") || symbol.starts_with("__cudaCDP") => {
            "launches from a kernel (dynamic parallelism) are"
        }
        _ => return undefined,
    };
    format!("{undefined}; {feature} not supported")
}
