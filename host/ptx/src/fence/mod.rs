//! Writes a verified kernel out as PTX that can do no harm. None of the plugin's text is in it.
//!
//! It has two layers. The [`wall`] confines: it clamps every address, and no proof removes it. The report tells
//! of a broken rule ([`faults`], [`explain`]), and a [proof](crate::prove) may remove its tests. [`plan`] decides
//! where both go, and all is written through the typed operations of [`code`].
//!
//! A thread that breaks a rule or is stopped leaves at once. [`way_out`] says how it then strands nobody.

mod abandonment;
pub mod abi;
mod access;
mod arguments;
mod assumptions;
mod bulk;
mod cluster;
mod code;
mod convoy;
mod counted;
mod exercise;
mod explain;
mod faults;
mod frame;
mod lockstep;
mod maps;
mod narrow;
mod needs;
mod overlap;
mod plan;
mod polls;
mod products;
mod runtime;
mod safeguard;
mod scratch;
mod sparse;
mod target;
mod tiles;
mod wall;
mod warp;
mod warpgroup;
mod way_out;
mod weights;
mod wide_atomic;
mod windows;
mod writer;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use arguments::{Arguments, EncodeMap, Grant, Instance, Reach};
pub use exercise::exercise;
pub use explain::Breach;
pub use polls::Polling;
pub use safeguard::Safeguard;
pub(crate) use target::FirstNeeds;
pub use target::Target;
pub use wall::Addressing;
pub use weights::NANOSECONDS_PER_WEIGHT;

use self::abi::HiddenLayout;
use self::convoy::Convoy;
use self::explain::Site;
use self::plan::Plan;
use self::runtime::{Routine, Routines};
use self::wall::Slot;
use self::way_out::{Epilogue, WayOut};
use self::writer::Writer;
use crate::flat::Region;
use crate::prove::{Proof, Proved};
use crate::{Space, Verified};

/// How a kernel is compiled for some of its launches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Variant {
    /// The checks take registers, so a large block may need the compiler to be told of it. `setmaxnreg` is then left out.
    pub max_threads: Option<u32>,
    pub proof: Proof,
    pub polling: Polling,
    pub addressing: Addressing,
}

impl From<Proved> for Variant {
    fn from(proved: Proved) -> Variant {
        Variant {
            polling: Polling::for_work(proved.work),
            proof: proved.proof,
            ..Variant::default()
        }
    }
}

/// A fenced kernel. Only this crate can make one.
pub struct Fenced {
    kernel: Arc<Verified>,
    /// All that follows its name.
    text: String,
    routines: Routines,
    epilogue: Option<Epilogue>,
    hidden: HiddenLayout,
    /// In their order among the fence's parameters.
    slots: Vec<Slot>,
    convoys: Vec<Convoy>,
    longest_shared_span: u32,
    first_registers: Option<u32>,
    /// What a thread may do between two polls.
    fuel: i32,
    searches_to_write: bool,
    /// A fault names one of these by its position.
    sites: Vec<Site>,
}

impl Fenced {
    /// Its name in a module of its own.
    pub const NAME: &str = "kernel_0";

    pub fn new(kernel: Arc<Verified>, variant: &Variant) -> Fenced {
        Fenced::sabotaged(kernel, variant, None)
    }

    /// For tests of the fence alone: the same, without one safeguard.
    #[doc(hidden)]
    pub fn sabotaged(
        kernel: Arc<Verified>,
        variant: &Variant,
        left_out: Option<Safeguard>,
    ) -> Fenced {
        let plan = Plan::new(&kernel, &variant.proof);
        let mut writer = Writer::new(&kernel, variant, &plan, left_out);
        let text = writer.entry();
        let first_registers = writer.first_registers();
        let Writer { routines, layout, slots, faults, odometer, longest_matrix, way_out, .. } =
            writer;
        let mut slots: Vec<(Slot, usize)> = slots.into_iter().collect();
        slots.sort_unstable_by_key(|(_, position)| *position);
        let shared_spans = slots.iter().map(|(slot, _)| match slot {
            Slot::Bounds(bounds, _) if bounds.region == Region::Bank(Space::Shared) => bounds.span,
            _ => 0,
        });
        Fenced {
            longest_shared_span: shared_spans.fold(longest_matrix, u32::max),
            first_registers,
            searches_to_write: kernel
                .accesses()
                .all
                .iter()
                .any(|it| it.searches() && it.access.writes()),
            kernel,
            text,
            routines,
            epilogue: match way_out {
                WayOut::Function(_, epilogue) => Some(epilogue),
                WayOut::Exit | WayOut::AfterCopies(_) => None,
            },
            hidden: layout,
            slots: slots.into_iter().map(|(slot, _)| slot).collect(),
            fuel: odometer.fuel,
            convoys: plan.convoys(),
            sites: faults.sites,
        }
    }

    pub fn kernel(&self) -> &Arc<Verified> {
        &self.kernel
    }

    pub fn can_fault(&self) -> bool {
        !self.sites.is_empty()
    }

    /// Whether a launch needs a [log](abi::LOG_BYTES).
    pub fn prints(&self) -> bool {
        self.routines.contains(&Routine::Print)
    }

    /// Whether the [arguments](Self::arguments) of a launch have tensor maps encoded.
    pub fn has_parameter_maps(&self) -> bool {
        !self.kernel.accesses().parameter_maps.is_empty()
    }

    /// Whether a launch needs a [pool](abi::MAP_POOL_BYTES) for the tensor maps that it builds.
    pub fn builds_maps(&self) -> bool {
        self.kernel.team().builds_maps
    }

    /// The registers that each thread must start with, if its warpgroups trade them. With fewer, one could wait for good.
    pub fn first_registers(&self) -> Option<u32> {
        self.first_registers
    }

    /// The kernel's own parameters and the fence's together.
    pub fn param_bytes(&self) -> u32 {
        self.hidden.end(self.slots.len())
    }

    /// A whole module, with this kernel alone.
    pub fn ptx(&self, target: Target) -> String {
        let mut module = Assembly::default();
        module.add(self, false);
        module.finish(target)
    }

    /// About what it holds of the host's memory.
    pub fn bytes(&self) -> u64 {
        (self.text.len() + self.sites.iter().map(Site::bytes).sum::<usize>()) as u64
    }
}

/// A module of several fenced kernels, numbered in order.
#[derive(Default)]
pub struct Assembly {
    entries: String,
    count: usize,
    routines: Routines,
    epilogues: BTreeSet<String>,
    is_only_for_hopper: bool,
}

impl Assembly {
    /// `is_named` puts the kernel's own name above it as a comment, for a person.
    pub fn add(&mut self, kernel: &Fenced, is_named: bool) {
        if is_named {
            self.entries += &format!("// {}\n", kernel.kernel.signature().name);
        }
        self.entries += &format!(".visible .entry kernel_{}", self.count);
        self.entries += &kernel.text;
        self.count += 1;
        self.is_only_for_hopper |= kernel.kernel.is_only_for_hopper();
        self.routines.extend(&kernel.routines);
        self.epilogues.extend(kernel.epilogue.as_ref().map(|it| it.text.clone()));
    }

    pub fn finish(self, Target { version: (major, minor), architecture, .. }: Target) -> String {
        let suffix = if self.is_only_for_hopper && architecture == 90 { "a" } else { "" };
        let header = format!(
            ".version {major}.{minor}\n.target sm_{architecture}{suffix}\n.address_size 64\n\n{}\n\n",
            frame::SHARED_DECLARATION
        );
        self.routines
            .into_iter()
            .filter_map(Routine::text)
            .fold(header, |text, routine| text + routine)
            + &String::from_iter(self.epilogues)
            + &self.entries
    }
}
