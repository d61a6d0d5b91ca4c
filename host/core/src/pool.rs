//! An instance's own use of each kind of memory. The driver's figures would tell of other instances.

use warpcell_device::{Kind, Result, error};

use crate::{Pool, Scope, choices, quoted};

impl Scope {
    pub fn pool(&self, kind: &str) -> Result<Pool> {
        let kinds = [Kind::Device, Kind::Managed, Kind::Pinned(None), Kind::Pageable];
        let named =
            kinds.map(|kind| (kind.as_str(), kind)).into_iter().chain([("graph", Kind::Device)]);
        match named.clone().find(|(name, _)| *name == kind) {
            Some((_, kind)) => Ok(self.quotas.pool(kind).clone()),
            None => {
                let hint = choices(kind, named.map(|(name, _)| name));
                Err(error!(NotFound, "{} is not a kind of memory; {hint}", quoted(kind)))
            }
        }
    }

    pub fn trim(&mut self) -> Result<()> {
        self.drain()?;
        self.tenant.trim();
        Ok(())
    }
}
