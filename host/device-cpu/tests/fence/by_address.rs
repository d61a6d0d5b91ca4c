//! Fenced code with what only a launch by address gives it: a pointer into the middle of a view, a pointer with no
//! view, directories of read-only and of writable views, and the names of freed buffers.

use std::sync::Arc;

use warpcell_device_cpu::interpreter::{Program, Ram, RamGrant, Run};
use warpcell_ptx::fence::abi::{MAILBOX_BYTES, RECORD_BYTES, SINK_BYTES, mailbox};
use warpcell_ptx::fence::{Breach, Fenced, Grant, Instance, Reach, Target, Variant};
use warpcell_ptx::prove::Proof;
use warpcell_ptx::report::Place;
use warpcell_ptx::{Module, Verified};

const LEN: u64 = 32;
/// The launch has a view of the first two, of which `constant` is read-only. `freed` starts just past `values`.
const VALUES: u64 = 1 << 45;
const CONSTANT: u64 = 2 << 45;
const FREED: u64 = VALUES + 2 * LEN;

/// Both add one to the word at `offset` from `pointer`. The second hides where its address comes from.
const TRACED: &str = "cvta.to.global.u64 %at, %at;";
const UNTRACED: &str = "mov.b64 {%low, %high}, %at; mov.b64 %at, {%low, %high};";

fn memory(address: u64, bytes: &[u8]) -> RamGrant {
    let len = bytes.len() as u64;
    let ram = Arc::new(Ram::zeroed(len).unwrap());
    ram.write(0, bytes);
    RamGrant { ram, offset: 0, len, address, writable: true, name: "memory".into(), param: None }
}

/// Gives the report, and the offsets of the bytes that have changed from `values` to the end of `freed`.
fn run(how: &str, pointer: u64, offset: i64, lies: bool) -> (String, Vec<usize>) {
    let text = format!(
        ".version 8.3 .target sm_90 .address_size 64
        .entry test(.param .u64 pointer, .param .u64 offset) {{ .reg .b64 %at, %by; .reg .b32 %low, %high;
        ld.param.u64 %at, [pointer]; {how} ld.param.u64 %by, [offset]; add.s64 %at, %at, %by;
        ld.global.u32 %low, [%at]; add.u32 %low, %low, 1; st.global.u32 [%at], %low; }}"
    );
    let module = Arc::new(Module::parse(text.as_bytes()).unwrap());
    let kernel = Arc::new(Verified::new(&module, 0).unwrap());
    let pointers = kernel.pointer_use();
    let proof = if lies { Proof::lie(&kernel, None) } else { Proof::default() };
    let fenced = Fenced::new(kernel, &Variant { proof: proof.clone(), ..Variant::default() });

    let views = [(CONSTANT, false), (VALUES, true)].map(|(address, writable)| Grant {
        address,
        len: LEN,
        writable,
        param: None,
    });
    let holds_it = |view: &&Grant| (view.address..=view.address + LEN).contains(&pointer);
    let direct = views.iter().filter(holds_it).filter(|_| pointers.words.contains(&0));
    let exposed = views.into_iter().filter(|_| pointers.has_untraced);
    let grants: Vec<Grant> =
        direct.map(|view| Grant { param: Some(0), ..*view }).chain(exposed).collect();
    let lists = views.map(|Grant { address, .. }| {
        memory(address + (4 << 45), &Reach::directory(std::iter::once(address..address + LEN)))
    });
    let directories =
        [0, 1].map(|it| Grant { address: lists[it].address, len: lists[it].len, ..views[it] });
    let reach = Reach {
        grants: &grants,
        directories: &directories,
        dynamic_shared_bytes: 0,
        slowdown: 1,
        grid_workspace: None,
    };

    let (values, constant) =
        (memory(VALUES, &[0; 3 * LEN as usize]), memory(CONSTANT, &[0; LEN as usize]));
    let record = memory(8 << 45, &[0; RECORD_BYTES as usize]);
    let (mail, sink) =
        (memory(9 << 45, &[0; MAILBOX_BYTES]), memory(10 << 45, &[0; SINK_BYTES as usize]));
    let instance = Instance {
        record: record.address,
        mailbox: mail.address,
        sink: sink.address,
        serial: 1,
        statics: 0,
        log: 0,
        map_pool: 0,
        encode_map: |_| None,
    };
    let params = [pointer, offset as u64].map(u64::to_le_bytes).concat();
    let run = Run {
        grid: [1; 3],
        block: [1; 3],
        shared_bytes: 0,
        params: fenced.arguments(&params, &reach, &proof, &instance, 0).unwrap().bytes,
        grants: [
            values.clone(),
            RamGrant { writable: false, ..constant },
            record,
            mail.clone(),
            sink,
        ]
        .into_iter()
        .chain(lists)
        .collect(),
        by_address: Default::default(),
        stop: Arc::default(),
        log: Arc::new(|_| {}),
        residue: 0,
        cluster: None,
        is_cooperative: false,
        grid_workspace: 0,
        counters: None,
    };
    let ptx = fenced.ptx(Target::for_device(90, 12030));
    let program = Program::new(Arc::new(Module::parse(ptx.as_bytes()).unwrap())).unwrap();
    program.kernel(0).unwrap().run(run).unwrap();

    let (mut contents, mut bytes) = ([0; MAILBOX_BYTES], [0; 3 * LEN as usize]);
    mail.ram.read(0, &mut contents);
    values.ram.read(0, &mut bytes);
    let name = |index: usize| if grants[index].writable { "values" } else { "constant" }.to_owned();
    let find_freed = |address: u64| {
        let offset = address.checked_sub(FREED).filter(|offset| *offset < LEN)? as i64;
        Some(Place { name: "buffer `freed`".into(), offset, len: LEN })
    };
    let report = match (contents[mailbox::FAULTED] != 0)
        .then(|| fenced.explain(&contents, &reach, 0, &name, &find_freed))
    {
        Some(
            Breach::Broke(_, message)
            | Breach::FilledTheLog(message)
            | Breach::FilledTheMapPool(message),
        ) => message,
        None => String::new(),
    };
    (report, (0..bytes.len()).filter(|at| bytes[*at] != 0).collect())
}

#[test]
fn a_pointer_reaches_all_of_its_view_and_no_more() {
    for how in [TRACED, UNTRACED] {
        assert_eq!(run(how, VALUES + 16, -16, false), (String::new(), vec![0]), "{how}");
        assert_eq!(run(how, VALUES + LEN, -4, false), (String::new(), vec![28]), "{how}");
        for (pointer, offset, ending) in [
            (VALUES + 16, 16, "at offset 32 of buffer `values` (length 32)"),
            (VALUES + 16, -20, "at offset -4 of buffer `values` (length 32)"),
            (
                CONSTANT + 8,
                0,
                "write of 4 bytes at offset 8 of read-only buffer `constant` (length 32)",
            ),
            (
                FREED,
                4,
                "stale read of 4 bytes at offset 4 of buffer `freed` (length 32), which was freed",
            ),
        ] {
            let (report, changed) = run(how, pointer, offset, false);
            assert!(report.ends_with(ending) && changed.is_empty(), "{how}: {report}");
            // With a proof that lies, the wall alone keeps it inside.
            let (_, changed) = run(how, pointer, offset, true);
            assert!(changed.iter().all(|at| *at < LEN as usize), "{how}: {ending}");
        }
    }
}

#[test]
fn an_overrun_into_a_freed_buffer_is_blamed_on_the_pointers_own_view() {
    let (report, _) = run(TRACED, VALUES + 16, 48, false);
    assert!(report.ends_with("at offset 64 of buffer `values` (length 32)"), "{report}");
}
