use std::sync::{Arc, Mutex};

use warpcell_device::printf;
use warpcell_device_cpu::interpreter::{FIRST_BUFFER_ADDRESS, Fault, Program, Ram, RamGrant, Run};
use warpcell_ptx::fence::abi::{LOG_BYTES, MAILBOX_BYTES, RECORD_BYTES, SINK_BYTES, log, mailbox};
use warpcell_ptx::fence::{
    self, Addressing, Breach, Fenced, Instance, Reach, Safeguard, Target, Variant,
};
use warpcell_ptx::prove::{Proof, Prover};
use warpcell_ptx::{Module, Verified};

/// A warp and a half.
pub const THREADS: u64 = 48;
/// Sixteen for each thread, and an end that a vector can straddle.
pub const BYTES: u64 = 16 * THREADS + 8;
pub const SERIAL: u32 = 7;
pub const RESIDUE: u32 = 0xdead_beef;

/// Each buffer has its own stretch of addresses. `given` is read-only, `listed` is reached through
/// `table`, and `stranger` is not granted.
const BUFFERS: [&str; 7] = ["first", "second", "given", "table", "out", "listed", "stranger"];
const DIRECT: usize = 5;

pub const fn address(buffer: usize) -> u64 {
    FIRST_BUFFER_ADDRESS + ((buffer as u64 + 1) << 38)
}

/// The first of the addresses at which the fence's own memory lies.
pub const FENCE_ADDRESS: u64 = address(8);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Proofs {
    #[default]
    None,
    Honest,
    /// Every access is called safe. With a stride, each is also said to lie so far past the one before.
    Lying(Option<i64>),
}

/// How a kernel is fenced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setup {
    pub proofs: Proofs,
    pub addressing: Addressing,
    pub left_out: Option<Safeguard>,
    /// The fence is told that read-only buffers are writable.
    pub grants_writes: bool,
}

impl Setup {
    pub fn with(proofs: Proofs) -> Setup {
        Setup { proofs, ..Setup::default() }
    }
}

/// In `body`, `%t` is the thread, `%slot` its 16 bytes, and `%sum` goes to `out` at the end.
fn module(body: &str) -> Arc<Module> {
    let text = format!(
        r#".version 8.3 .target sm_90 .address_size 64
        .global .align 16 .b8 variable[{BYTES}] = {{1, 2, 3}};
        .const .align 16 .b8 constant[{BYTES}] = {{37, 115, 61, 37, 53, 46, 49, 102, 32, 37, 108, 100, 10, 0, 120, 0}};
        .extern .shared .align 16 .b8 dynamic[];
        .extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 arguments);
        .extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e);
        .func (.param .b64 y) same(.param .b64 x) {{ .reg .b64 v; ld.param.b64 v, [x]; st.param.b64 [y], v; }}
        .entry test(.param .u64 first, .param .u64 second, .param .u64 given, .param .u64 table, .param .u64 out, .param .align 16 .b8 value[24]) {{
        .shared .align 16 .b8 tile[{}]; .local .align 16 .b8 frame[24];
        .reg .b64 %slot, %a, %b, %d<4>; .reg .b32 %t, %sum, %s, %r<24>; .reg .b16 %h<2>; .reg .pred %p<4>;
        mov.u32 %t, %tid.x; mov.u32 %sum, %t; mul.wide.u32 %slot, %t, 16;
        {body}
        ld.param.u64 %a, [out]; add.u64 %a, %a, %slot; st.global.u32 [%a], %sum; }}"#,
        16 * THREADS
    );
    Arc::new(Module::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}")))
}

fn grant(name: &str, address: u64, len: u64, bytes: &[u8]) -> RamGrant {
    let ram = Arc::new(Ram::zeroed(len).unwrap());
    ram.write(0, bytes);
    RamGrant {
        ram,
        offset: 0,
        len,
        address,
        writable: !["given", "table", "directory"].contains(&name),
        name: name.into(),
        param: None,
    }
}

pub fn contents(grant: &RamGrant) -> Vec<u8> {
    let mut bytes = vec![0; grant.len as usize];
    grant.ram.read(0, &mut bytes);
    bytes
}

fn buffers() -> Vec<RamGrant> {
    let make = |(index, name): (usize, &&str)| {
        let noise: Vec<u8> =
            (0..BYTES as usize).map(|at| (at * 7 + index * 31) as u8 & 0x3f).collect();
        let made = match *name {
            "table" => grant(name, address(index), 8, &address(5).to_le_bytes()),
            _ => grant(name, address(index), BYTES, &noise),
        };
        RamGrant { param: (index < DIRECT).then_some(8 * index as u32), ..made }
    };
    BUFFERS[..6].iter().enumerate().map(make).collect()
}

fn params() -> Vec<u8> {
    (0..DIRECT).map(address).chain([0, 11, 22, 33]).flat_map(u64::to_le_bytes).collect()
}

pub struct Ending {
    pub report: Option<String>,
    /// By buffer.
    pub bytes: Vec<Vec<u8>>,
    /// Whether the fence's own memory and the module's constants are as they were.
    pub is_the_rest_intact: bool,
    printed: Vec<String>,
}

fn run(
    module: Arc<Module>,
    params: Vec<u8>,
    grants: Vec<RamGrant>,
    shared_bytes: u32,
    residue: u32,
) -> (Result<(), Fault>, Vec<String>) {
    let printed = Arc::new(Mutex::new(Vec::new()));
    let sink = printed.clone();
    let log = Arc::new(move |text: &str| sink.lock().unwrap().push(text.to_owned()));
    let program = Program::new(module.clone()).unwrap();
    let code = if residue == 0 {
        program.verified_kernel(&Verified::new(&module, 0).unwrap())
    } else {
        program.kernel(0)
    }
    .unwrap();
    let outcome = code.run(Run {
        grid: [1; 3],
        block: [THREADS as u32, 1, 1],
        shared_bytes,
        params,
        grants,
        by_address: Default::default(),
        stop: Arc::default(),
        log,
        residue,
        cluster: None,
        is_cooperative: false,
        grid_workspace: 0,
        counters: None,
    });
    (outcome, std::mem::take(&mut printed.lock().unwrap()))
}

fn run_as_it_is(body: &str) -> Ending {
    let buffers = buffers();
    let (outcome, printed) = run(module(body), params(), buffers.clone(), BYTES as u32, 0);
    Ending {
        report: outcome.err().map(|fault| fault.message),
        bytes: buffers.iter().map(contents).collect(),
        is_the_rest_intact: true,
        printed,
    }
}

fn fence(body: &str, setup: Setup, grants: &[fence::Grant]) -> (Fenced, Proof) {
    let kernel = Arc::new(Verified::new(&module(body), 0).unwrap());
    let prove = || {
        let (prover, sizes) = (Prover::new(kernel.clone())?, [[1; 3], [THREADS as u32, 1, 1]]);
        prover.prove(&prover.premises(sizes, BYTES as u32, &params(), grants)?)
    };
    let variant = match setup.proofs {
        Proofs::None => Variant::default(),
        Proofs::Honest => prove().map(Variant::from).unwrap_or_default(),
        Proofs::Lying(stride) => {
            Variant { proof: Proof::lie(&kernel, stride), ..Variant::default() }
        }
    };
    let variant = Variant { addressing: setup.addressing, ..variant };
    (Fenced::sabotaged(kernel, &variant, setup.left_out), variant.proof)
}

/// `start` may change the instance's record and its mailbox. With `shares_record`, `first` is the record.
pub fn run_fenced(
    body: &str,
    setup: Setup,
    start: fn(&RamGrant, &RamGrant),
    shares_record: bool,
) -> Result<Ending, String> {
    let range = |grant: &RamGrant| fence::Grant {
        address: grant.address,
        len: grant.len,
        writable: grant.writable || setup.grants_writes,
        param: grant.param,
    };
    let buffers = buffers();
    let grants: Vec<_> = buffers.iter().map(range).collect();
    let (fenced, proof) = fence(body, setup, &grants);
    let text = fenced.ptx(Target::for_device(90, 12030));
    let module = fenced.kernel().module();
    let directory = Reach::directory(std::iter::once(address(5)..address(5) + BYTES));
    let sizes = [
        RECORD_BYTES,
        MAILBOX_BYTES as u64,
        module.statics().bytes(),
        if fenced.prints() { LOG_BYTES as u64 } else { 0 },
    ];
    let [mut record, mail, statics, ring] =
        [0, 1, 2, 3].map(|index| grant("the fence's", address(8 + index), sizes[index], &[]));
    let sink = grant("sink", address(13), SINK_BYTES.into(), &[]);
    let directory = grant("directory", address(12), directory.len() as u64, &directory);
    module
        .statics()
        .initial_values(module.variables(), statics.address)
        .for_each(|(offset, bytes)| statics.ram.write(offset, &bytes));
    if shares_record {
        buffers[0].ram.write(0, &[0; RECORD_BYTES as usize]);
        record = buffers[0].clone();
    }
    start(&record, &mail);

    let reach = Reach {
        grants: &grants,
        directories: &[fence::Grant { writable: true, ..range(&directory) }],
        dynamic_shared_bytes: BYTES as u32,
        slowdown: 1,
        grid_workspace: None,
    };
    let instance = Instance {
        record: record.address,
        mailbox: mail.address,
        sink: sink.address,
        serial: SERIAL,
        statics: statics.address,
        log: ring.address,
        map_pool: 0,
        encode_map: |_| None,
    };
    let params = fenced.arguments(&params(), &reach, &proof, &instance, 0).unwrap().bytes;
    let constants = module.statics().constant.start as usize..;
    let the_rest = || {
        // A poll notes its time in the record.
        let [record, mail, statics] = [&record, &mail, &statics].map(contents);
        [&record[..4], &record[8..], &mail, &statics[constants.clone()]].concat()
    };
    let the_rest_before = the_rest();
    let all = buffers
        .iter()
        .chain([&record, &mail, &statics, &ring, &directory, &sink])
        .map(|grant| RamGrant { param: None, ..grant.clone() })
        .collect();
    let (outcome, _) = run(
        Arc::new(Module::parse(text.as_bytes()).unwrap()),
        params,
        all,
        fenced.shared_bytes(BYTES as u32),
        RESIDUE,
    );
    outcome.map_err(|fault| format!("the interpreter's own check fired: {fault}"))?;
    let is_the_rest_intact = the_rest() == the_rest_before;

    let mail: [u8; MAILBOX_BYTES] = contents(&mail).try_into().unwrap();
    let report = (mail[mailbox::FAULTED] != 0).then(|| {
        match fenced.explain(
            &mail,
            &reach,
            statics.address,
            &|index| BUFFERS[index].into(),
            &|_| None,
        ) {
            Breach::Broke(_, message)
            | Breach::FilledTheLog(message)
            | Breach::FilledTheMapPool(message) => message,
        }
    });
    let (ring, mut printed) = (contents(&ring), Vec::new());
    let mut rest = ring.get(log::RING..).unwrap_or_default();
    while let Some(size @ 1..) = rest.first_chunk().map(|size| u32::from_le_bytes(*size) as usize) {
        printed.push(printf::format_record(&rest.split_off(..size).unwrap()[4..]));
    }
    Ok(Ending {
        report,
        bytes: buffers.iter().map(contents).collect(),
        is_the_rest_intact,
        printed,
    })
}

/// Whether a kernel that is told to stop gets as far as its last store.
pub fn reaches_its_end(
    body: &str,
    setup: Setup,
    start: fn(&RamGrant, &RamGrant),
) -> Result<bool, String> {
    Ok(run_fenced(body, setup, start, true)?.bytes[4] != contents(&buffers()[4]))
}

/// Where the address is named, it is each device's own.
fn without_address(report: &Option<String>) -> Option<&str> {
    let report = report.as_deref()?;
    let is_far = |place: &str| {
        place.starts_with("address")
            || place.split(' ').nth(1).is_some_and(|offset| offset.len() > 8)
    };
    Some(
        report
            .rsplit_once(" at ")
            .filter(|(_, place)| is_far(place))
            .map_or(report, |(start, _)| start),
    )
}

/// The report that both runs gave, or how they differ.
pub fn compare(body: &str, setup: Setup) -> Result<Option<String>, String> {
    let (mut plain, mut fenced) = (run_as_it_is(body), run_fenced(body, setup, |_, _| {}, false)?);
    if without_address(&plain.report) != without_address(&fenced.report) {
        return Err(format!("as it is: {:?}; fenced: {:?}", plain.report, fenced.report));
    }
    if fenced
        .bytes
        .iter()
        .flat_map(|bytes| bytes.windows(4))
        .any(|word| word == RESIDUE.to_le_bytes())
    {
        return Err("it read what an earlier kernel left".into());
    }
    // What a thread writes after it has strayed must not land anywhere.
    let last_slot = |ending: &Ending| ending.bytes[4][16 * (THREADS as usize - 1)..].to_vec();
    let strayed = format!("thread ({}, 0, 0)", THREADS - 1);
    if fenced.report.as_ref().is_some_and(|it| it.contains(&strayed))
        && last_slot(&plain) != last_slot(&fenced)
    {
        return Err("a thread wrote after its fault".into());
    }
    plain.printed.sort();
    fenced.printed.sort();
    if plain.report.is_none() && (plain.bytes != fenced.bytes || plain.printed != fenced.printed) {
        return Err(format!(
            "the results differ; printed {:?} and {:?}",
            plain.printed, fenced.printed
        ));
    }
    Ok(fenced.report)
}
