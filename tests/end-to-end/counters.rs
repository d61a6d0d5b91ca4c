//! The counts that the CPU device gives of a kernel, for accesses whose cost on a GPU is known.

use serde_json::json;
use warpcell::{Argument, Call, DType, Harness, KernelCounters, Launch};
use warpcell_tests::{plugin_path, runtime};

use crate::support::Folder;
use crate::{Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cpu"],
        [
            sectors_follow_the_stride,
            bank_conflicts_follow_the_stride_and_the_width,
            a_branch_that_parts_a_warp_is_counted,
            occupancy_names_its_limit,
            a_graph_counts_the_same_with_the_sanitizer_and_in_a_worker,
            the_command_names_the_worst_lines
        ]
    );
    cases!(suite, &["cuda"], [a_gpu_has_no_counters]);
}

/// `%at` is `stride` times the thread's index. The body starts on line 10.
fn kernel(body: &str) -> String {
    format!(
        ".version 8.0\n.target sm_75\n.address_size 64
        .shared .align 16 .b8 tile[8192];
        .entry k(.param .u64 buffer, .param .u32 stride) {{
        .reg .b32 %t, %at, %v<4>; .reg .b64 %p, %wide; .reg .pred %q;
        ld.param.u64 %p, [buffer]; ld.param.u32 %at, [stride]; mov.u32 %t, %tid.x;
        mul.lo.u32 %at, %at, %t;
        mov.u32 %v0, 0; mov.u32 %v1, 0; mov.u32 %v2, 0; mov.u32 %v3, 0;
        {body}
        ret; }}"
    )
}

fn launch(body: &str, stride: u32) -> Launch {
    let launch = Launch::new(kernel(body), "k").output("buffer", DType::U8, &[8192]);
    launch.with(Argument::scalar(stride)).block([32, 1, 1])
}

fn counted(device: &str, launch: Launch) -> KernelCounters {
    let mut observed = Harness::new().counters(true).launch(&runtime(device, &[]), launch);
    observed.result.unwrap();
    assert_eq!(observed.kernels.len(), 1);
    observed.kernels.remove(0)
}

const GLOBAL_LOAD: &str =
    "cvt.u64.u32 %wide, %at; add.u64 %p, %p, %wide;\nld.global.u32 %v0, [%p+OFFSET];";

fn sectors_follow_the_stride(device: &'static str) {
    for (stride, offset, expected) in [
        (4, "0", [128, 4, 0]),
        (4, "4", [128, 5, 1]),
        (0, "0", [4, 1, 0]),
        (8, "0", [128, 8, 4]),
        (128, "0", [128, 32, 28]),
    ] {
        // Enough blocks for several host threads to share.
        let launch = launch(&GLOBAL_LOAD.replace("OFFSET", offset), stride).grid([4000, 1, 1]);
        let total = counted(device, launch).total;
        let seen = [total.bytes_asked, total.sectors, total.wasted_sectors];
        assert_eq!(seen, expected.map(|count| count * 4000), "{stride} {offset}");
    }
}

fn bank_conflicts_follow_the_stride_and_the_width(device: &'static str) {
    let [word, pair, quad, atomic] = [
        "ld.shared.u32 %v0, [%at];",
        "ld.shared.v2.u32 {%v0, %v1}, [%at];",
        "st.shared.v4.u32 [%at], {%v0, %v1, %v2, %v3};",
        "atom.shared.add.u32 %v0, [%at], 2;",
    ];
    for (access, stride, expected) in [
        (word, 4, [1, 0]),
        (word, 0, [1, 0]),
        (word, 8, [2, 1]),
        (word, 128, [32, 31]),
        (word, 132, [1, 0]),
        (pair, 8, [2, 0]),
        (pair, 0, [1, 0]),
        (pair, 16, [4, 2]),
        (quad, 16, [4, 0]),
        (quad, 128, [32, 28]),
        (atomic, 0, [32, 31]),
    ] {
        let body = format!("mov.u32 %t, tile; add.u32 %at, %at, %t; {access}");
        let total = counted(device, launch(&body, stride)).total;
        assert_eq!([total.shared_passes, total.bank_conflicts], expected, "{access} {stride}");
    }
}

fn a_branch_that_parts_a_warp_is_counted(device: &'static str) {
    // The index, the product, the test, the branch and the return are five, and 40 threads add twice.
    let body =
        "setp.ge.u32 %q, %t, 40; @%q bra done;\nadd.u32 %v0, %v0, 1; add.u32 %v0, %v0, 1;\ndone:";
    let counted = counted(device, launch(body, 0).block([96, 1, 1]).repeat(2));
    let total = counted.total;
    assert_eq!(
        [counted.launches, total.instructions, total.thread_instructions, total.divergent_branches],
        [2, 2 * (3 * 5 + 2 * 2), 2 * (96 * 5 + 40 * 2), 2]
    );
    assert_eq!(counted.lines["PTX line 10"].divergent_branches, 2);
}

fn occupancy_names_its_limit(device: &'static str) {
    let live = String::from_iter((0..120).map(|at| format!("ld.global.u32 %w{at}, [%p];")));
    let used = String::from_iter((0..120).map(|at| format!("st.global.u32 [%p], %w{at};")));
    let many_registers = format!(".reg .b32 %w<120>; {live} {used}");
    for (body, threads, shared, expected) in [
        ("", 256, 0, (1.0, "threads")),
        ("", 768, 0, (0.75, "threads")),
        ("", 32, 0, (0.5, "blocks")),
        ("", 256, 100 << 10, (0.25, "shared")),
        (&many_registers, 256, 0, (0.25, "registers")),
    ] {
        let counted = counted(device, launch(body, 0).block([threads, 1, 1]).shared_bytes(shared));
        assert_eq!((counted.occupancy, counted.occupancy_limit), expected);
    }
}

fn a_graph_counts_the_same_with_the_sanitizer_and_in_a_worker(device: &'static str) {
    let plugin = runtime(device, &[]).load_file(plugin_path("converge")).unwrap();
    let harness = Harness::new().counters(true);
    let plain = harness.call(&plugin, Call::new());
    let launches: u64 = plain.kernels.iter().map(|kernel| kernel.launches).sum();
    assert_eq!((plain.kernels.len(), launches), (2, plain.count("kernel")));
    assert_eq!(harness.clone().sanitize(true).call(&plugin, Call::new()).kernels, plain.kernels);

    let wasm = std::fs::read(plugin_path("converge")).unwrap();
    let job = warpcell::Job::call("converge", wasm, Call::new()).observed_by(harness).timed(1, 2);
    assert_eq!(warpcell_tests::worker(device, &[]).run(&job).kernels, plain.kernels);
}

const COMMAND: &str = "launch k.ptx k --grid 1 --block 32 --counters out=b.npy:u8:8192 u32=128";

fn with_a_strided_load(device: &'static str) -> Folder {
    let folder = Folder::new(device);
    folder.write("k.ptx", kernel(&GLOBAL_LOAD.replace("OFFSET", "0")));
    folder
}

fn the_command_names_the_worst_lines(device: &'static str) {
    let folder = with_a_strided_load(device);
    let worst = &folder.run(COMMAND).assert_ok().json["counters"][0]["worst"];
    assert_eq!(worst["wasted_sectors"], json!([{"line": "PTX line 11", "count": 28}]));
    assert_eq!(worst["bank_conflicts"], json!([]));
    let shown = String::from_utf8(folder.bare_command(COMMAND).output().unwrap().stderr).unwrap();
    assert!(shown.contains("sectors 32, of which 12% was asked for; wasted 28"), "{shown}");
    assert!(shown.contains("100% at PTX line 11"), "{shown}");
}

fn a_gpu_has_no_counters(device: &'static str) {
    with_a_strided_load(device).run(COMMAND).assert_ends("refused usage", &["need the CPU device"]);
}
