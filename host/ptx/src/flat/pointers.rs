//! Tells a host that has only the bytes of a kernel's parameters which of them the kernel uses as pointers.

use std::collections::BTreeSet;

use super::{Region, Source, Verified};
use crate::effects::{Action, Extent};
use crate::typed::Service;

const POINTER_BYTES: u32 = 8;

/// Where a kernel's addresses in global memory come from. It rests on the trace of each address, so a mistake in
/// it can refuse an access, but never allow one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PointerUse {
    /// The offsets of the parameter words that addresses are traced to. They rise, and each word is aligned and
    /// lies within the parameters.
    pub words: Vec<u32>,
    /// Some address is traced to nothing, so it may lie in any view.
    pub has_untraced: bool,
}

impl PointerUse {
    /// What must be assumed of a kernel that has not been verified.
    pub const UNKNOWN: Self = Self { words: Vec::new(), has_untraced: true };
}

impl Verified {
    /// Whether the kernel may write through a pointer or a tensor map at this offset among its parameters.
    pub fn may_write_through(&self, offset: u32) -> bool {
        self.accesses.all.iter().any(|placed| match placed.access.extent {
            Extent::TensorMap { writes, .. } => {
                let place = placed.parameter_map.map(usize::from);
                writes && place.is_none_or(|it| self.accesses.parameter_maps[it].offset == offset)
            }
            _ => {
                let may_be_there = |region: &Region| {
                    [Region::Searched, Region::Traced(Source::Param(offset))].contains(region)
                };
                placed.access.writes() && placed.regions.iter().any(may_be_there)
            }
        })
    }

    pub fn pointer_use(&self) -> PointerUse {
        let whole_words = self.signature().param_bytes / POINTER_BYTES;
        let is_word =
            |at: u32| at.is_multiple_of(POINTER_BYTES) && at / POINTER_BYTES < whole_words;
        let regions = || self.accesses.all.iter().flat_map(|placed| &placed.regions);
        let words: BTreeSet<u32> = regions()
            .filter_map(|region| match *region {
                Region::Traced(Source::Param(at)) if is_word(at) => Some(at),
                _ => None,
            })
            .chain(self.accesses.parameter_maps.iter().map(|map| map.offset))
            .collect();
        // `printf` loads the address of each string from its list of arguments.
        let prints = (self.function.instructions.iter())
            .any(|it| it.effects().action == Action::Call(Some(Service::Printf)));
        PointerUse {
            words: words.into_iter().collect(),
            has_untraced: prints
                || self.team.builds_maps
                || regions().any(|region| *region == Region::Searched),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::Module;

    #[test]
    fn only_whole_words_that_lead_to_an_access_are_pointers() {
        let store = "st.global.u32 [%a], 1;";
        for (body, words, has_untraced) in [
            ("ld.param.u64 %a, [block+16]; ld.param.u64 %b, [first]; st.global.u64 [%a], %b;".into(), &[24][..], false),
            ("ld.param.u64 %a, [first]; ld.param.u64 %b, [block]; cvta.to.global.u64 %a, %a; add.u64 %a, %a, %b; st.global.u32 [%a], 1;".into(), &[0], false),
            (format!("ld.param.u64 %b, [block]; ld.global.u64 %a, [%b]; {store}"), &[8], true),
            // The first is not aligned, and the second ends past the parameters.
            (format!("ld.param.u64 %a, [block+4]; {store} ld.param.u64 %a, [block+24]; {store}"), &[], false),
        ] {
            let text = format!(
                ".version 8.0 .target sm_80 .address_size 64
                .entry test(.param .u64 first, .param .align 8 .b8 block[28]) {{ .reg .b64 %a, %b; {body} }}"
            );
            let module = Arc::new(Module::parse(text.as_bytes()).unwrap());
            let found = Verified::new(&module, 0).unwrap().pointer_use();
            assert_eq!(found, PointerUse { words: words.into(), has_untraced }, "{body}");
        }
    }
}
