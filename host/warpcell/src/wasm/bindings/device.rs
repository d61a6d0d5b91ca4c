use warpcell_core::Scope;

use super::{Host, Plain, wit};

impl wit::device::Host for Host {
    fn name(&mut self) -> Plain<String> {
        Ok(self.scope.info().name.clone())
    }

    fn description(&mut self) -> Plain<String> {
        Ok(self.scope.info().description.clone())
    }

    fn has(&mut self, capability: String) -> Plain<bool> {
        let Scope { policy, compiler, .. } = &*self.scope;
        Ok(match capability.as_str() {
            "confined-kernels" => !policy.trust_kernels,
            "sanitizer" => self.scope.is_sanitized(),
            "own-kernels" => policy.own_kernels,
            "compile" => policy.own_kernels && policy.compile_kernels && compiler.is_some(),
            name => self.scope.info().capabilities.iter().any(|known| known.as_str() == name),
        })
    }

    fn attribute(&mut self, name: String) -> Plain<Option<u64>> {
        let attributes = self.scope.info().attributes();
        Ok(attributes.into_iter().find(|(known, _)| *known == name).map(|(_, value)| value))
    }
}
