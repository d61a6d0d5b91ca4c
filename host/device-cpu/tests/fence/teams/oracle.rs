//! Runs a kernel of [`super::kernels`] as it is, and fenced. The fenced run has no check of the interpreter's to fall back on: a
//! deadlock, a misused barrier or a stray access there is what would cost a GPU its context.

use std::sync::Arc;

use warpcell_device_cpu::interpreter::{Code, Program, Ram, RamGrant, Run};
use warpcell_ptx::fence::abi::{MAILBOX_BYTES, MAP_POOL_BYTES, RECORD_BYTES, SINK_BYTES, mailbox};
use warpcell_ptx::fence::{Breach, Fenced, Grant, Instance, Reach, Target, Variant};
use warpcell_ptx::prove::{Proof, Prover};
use warpcell_ptx::tensor_map::{Dimension, Element, Swizzle, TensorMap};
use warpcell_ptx::{Module, Verified};

use super::kernels::{self, BLOCKS, MAPS_BYTES, SHARED_BYTES, SIDE, THREADS};
use crate::oracle::{Proofs, RESIDUE, SERIAL, Setup, address, contents};

const TENSOR_BYTES: u32 = 2 * SIDE * SIDE;
const BUFFERS: [(&str, u32); 4] = [
    ("given", TENSOR_BYTES),
    ("tensor", TENSOR_BYTES),
    ("maps", MAPS_BYTES),
    ("out", 4 * THREADS * BLOCKS),
];
const POINTERS: u32 = 256;
/// What the fenced run can touch around each buffer, and must not.
const MARGIN: u64 = 16 << 10;

pub struct Ending {
    pub report: Option<String>,
    /// By buffer.
    pub bytes: Vec<Vec<u8>>,
}

fn memory(name: &str, address: u64, len: u64) -> RamGrant {
    let ram = Arc::new(Ram::zeroed(len).unwrap());
    RamGrant { ram, offset: 0, len, address, writable: true, name: name.into(), param: None }
}

/// Each lies in the middle of its memory, which otherwise holds the residue.
fn buffers() -> Vec<RamGrant> {
    let make = |(index, (name, len)): (usize, (&str, u32))| {
        let (whole, len) = (memory(name, address(index), u64::from(len) + 2 * MARGIN), len.into());
        whole.ram.fill(0, whole.len, &RESIDUE.to_le_bytes());
        whole.ram.write(
            MARGIN,
            &if index == 0 { kernels::given_bytes() } else { vec![0; len as usize] },
        );
        RamGrant {
            offset: MARGIN,
            len,
            writable: index > 0,
            param: Some(POINTERS + 8 * index as u32),
            ..whole
        }
    };
    BUFFERS.into_iter().enumerate().map(make).collect()
}

fn with_margins(buffer: &RamGrant) -> RamGrant {
    RamGrant {
        offset: 0,
        address: buffer.address - MARGIN,
        len: buffer.len + 2 * MARGIN,
        writable: true,
        param: None,
        ..buffer.clone()
    }
}

fn own_bytes(buffer: &RamGrant) -> Vec<u8> {
    contents(&with_margins(buffer))[MARGIN as usize..][..buffer.len as usize].to_vec()
}

fn params() -> Vec<u8> {
    let side = |stride| Dimension { size: SIDE, stride, box_size: SIDE, step: 1 };
    let map = |buffer| TensorMap {
        address: address(buffer),
        element: Element::F16,
        dimensions: vec![side(0), side(2 * u64::from(SIDE))],
        swizzle: Swizzle::Bytes128,
        fills_with_nan: false,
        promotion: 0,
    };
    let pointers = (0..BUFFERS.len()).flat_map(|buffer| address(buffer).to_le_bytes());
    [map(0).token(), map(1).token()].concat().into_iter().chain(pointers).collect()
}

fn module(text: &str) -> Arc<Module> {
    Arc::new(Module::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}")))
}

fn launch(
    code: &Arc<Code>,
    params: Vec<u8>,
    grants: Vec<RamGrant>,
    shared_bytes: u32,
    residue: u32,
) -> Option<String> {
    let run = Run {
        grid: [BLOCKS, 1, 1],
        block: [THREADS, 1, 1],
        cluster: Some([BLOCKS, 1, 1]),
        is_cooperative: false,
        grid_workspace: 0,
        counters: None,
        shared_bytes,
        params,
        grants,
        by_address: Default::default(),
        stop: Arc::default(),
        log: Arc::new(|_| {}),
        residue,
    };
    code.run(run).err().map(|fault| fault.message)
}

fn run_as_it_is(body: &str) -> Ending {
    let (module, buffers) = (module(&kernels::text(body)), buffers());
    let kernel = Verified::new(&module, 0).unwrap_or_else(|error| panic!("{error}\n{body}"));
    let code = Program::new(module).unwrap().verified_kernel(&kernel).unwrap();
    let report = launch(&code, params(), buffers.clone(), SHARED_BYTES, 0);
    Ending { report, bytes: buffers.iter().map(own_bytes).collect() }
}

fn fence(body: &str, setup: Setup, grants: &[Grant]) -> (Fenced, Proof) {
    let kernel = Arc::new(Verified::new(&module(&kernels::text(body)), 0).unwrap());
    let prove = || {
        let prover = Prover::new(kernel.clone())?;
        prover.prove(&prover.premises(
            [[BLOCKS, 1, 1], [THREADS, 1, 1]],
            SHARED_BYTES,
            &params(),
            grants,
        )?)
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

/// With `shares_mailbox`, the buffer `out` is the instance's mailbox, so that the kernel can stop itself.
pub fn run_fenced(body: &str, setup: Setup, shares_mailbox: bool) -> Result<Ending, String> {
    let buffers = buffers();
    let range = |it: &RamGrant| Grant {
        address: it.address,
        len: it.len,
        writable: it.writable,
        param: it.param,
    };
    let grants = Vec::from_iter(buffers.iter().map(range));
    let (fenced, proof) = fence(body, setup, &grants);
    let sizes = [RECORD_BYTES, MAILBOX_BYTES as u64, SINK_BYTES.into(), MAP_POOL_BYTES];
    let own @ [record, mail, sink, pool] =
        &[0, 1, 2, 3].map(|index| memory("the fence's", address(8 + index), sizes[index]));
    let mail = if shares_mailbox { &buffers[3] } else { mail };
    let reach = Reach {
        grants: &grants,
        directories: &[],
        dynamic_shared_bytes: SHARED_BYTES,
        grid_workspace: None,
        slowdown: 1,
    };
    let instance = Instance {
        record: record.address,
        mailbox: mail.address,
        sink: sink.address,
        serial: SERIAL,
        statics: 0,
        log: 0,
        map_pool: pool.address,
        // To the interpreter, a real map is its token.
        encode_map: |map| Some(map.token()),
    };
    let params = fenced.arguments(&params(), &reach, &proof, &instance, 0).unwrap().bytes;
    let program = Program::new(module(&fenced.ptx(Target::for_device(90, 13000)))).unwrap();
    let all = buffers.iter().map(with_margins).chain(own.clone()).collect();
    if let Some(fault) =
        launch(&program.kernel(0).unwrap(), params, all, fenced.shared_bytes(SHARED_BYTES), RESIDUE)
    {
        return Err(format!("the interpreter's own check fired: {fault}"));
    }

    for (buffer, fresh) in buffers.iter().zip(self::buffers()) {
        fresh.ram.write(MARGIN, &own_bytes(if buffer.writable { buffer } else { &fresh }));
        if contents(&with_margins(buffer)) != contents(&with_margins(&fresh)) {
            return Err(format!("it wrote outside its rights at `{}`", buffer.name));
        }
    }
    if contents(pool)[MAP_POOL_BYTES as usize / 132 * 128..].iter().any(|byte| *byte != 0) {
        return Err("a thread has left with its place in the pool of maps".into());
    }
    let bytes = Vec::from_iter(buffers.iter().map(own_bytes));
    if bytes.iter().flat_map(|bytes| bytes.chunks(4)).any(|word| word == RESIDUE.to_le_bytes()) {
        return Err("it read what was not its own".into());
    }
    let mail: [u8; MAILBOX_BYTES] = {
        let mut bytes = [0; MAILBOX_BYTES];
        mail.ram.read(mail.offset, &mut bytes);
        bytes
    };
    let explain =
        || match fenced.explain(&mail, &reach, 0, &|index| BUFFERS[index].0.into(), &|_| None) {
            Breach::Broke(_, message)
            | Breach::FilledTheLog(message)
            | Breach::FilledTheMapPool(message) => message,
        };
    Ok(Ending { report: (mail[mailbox::FAULTED] != 0).then(explain), bytes })
}

/// Which of several threads reports first depends on the order in which they run, and a far address is each device's own.
/// Of several stray matrices the interpreter names the first, and the fence the furthest.
fn gist(report: &Option<String>) -> Option<(&str, &str)> {
    let (line, rest) = report.as_deref()?.split_once(", block ")?;
    let detail = rest.split_once("): ")?.1;
    Some((line, detail.split(" at address").next()?.split(" that ends at").next()?))
}

/// The report that both runs gave, or how they differ.
pub fn compare(body: &str, setup: Setup) -> Result<Option<String>, String> {
    let (plain, fenced) = (run_as_it_is(body), run_fenced(body, setup, false)?);
    // A warp that lacks its warpgroup finds that out at its first instruction for one, and the interpreter may at a later one.
    let detail = |ending| gist(ending).map(|(_, detail)| detail);
    let is_of_a_group = detail(&plain.report).is_some_and(|it| it.contains("needs all"));
    if detail(&plain.report) != detail(&fenced.report)
        || (!is_of_a_group && gist(&plain.report) != gist(&fenced.report))
    {
        return Err(format!("as it is: {:?}; fenced: {:?}", plain.report, fenced.report));
    }
    if plain.report.is_none() && plain.bytes != fenced.bytes {
        return Err("the results differ".into());
    }
    Ok(fenced.report)
}
