//! Makes a plugin look at its deadline after every call, and before every throw. The engine looks only where a function or
//! a loop begins, so a long row of host calls, or the way back from a deep recursion, would outlast it.

use std::convert::Infallible;

use warpcell_device::{Result, error};
use wasm_encoder::reencode::{Error, Reencode, ReencodeComponent};
use wasm_encoder::{BlockType, CodeSection, Component};
use wasmparser::{FunctionBody, Operator, Parser};

struct Checkpoints;

impl Reencode for Checkpoints {
    type Error = Infallible;

    fn parse_function_body(
        &mut self,
        code: &mut CodeSection,
        body: FunctionBody<'_>,
    ) -> Result<(), Error> {
        use Operator::*;
        let mut function = self.new_function_with_parsed_locals(&body)?;
        let mut reader = body.get_operators_reader()?;
        while !reader.eof() {
            let operator = reader.read()?;
            let can_take_long = matches!(
                operator,
                Call { .. }
                    | CallIndirect { .. }
                    | CallRef { .. }
                    | MemoryCopy { .. }
                    | MemoryFill { .. }
                    | MemoryInit { .. }
                    | TableCopy { .. }
                    | TableFill { .. }
                    | TableInit { .. }
            );
            // A call that throws never comes to its checkpoint, so the throw has one.
            if matches!(operator, Throw { .. } | ThrowRef) {
                function.instructions().loop_(BlockType::Empty).end();
            }
            function.instruction(&self.instruction(operator)?);
            if can_take_long {
                function.instructions().loop_(BlockType::Empty).end();
            }
        }
        code.function(&function);
        Ok(())
    }
}

impl ReencodeComponent for Checkpoints {}

pub(crate) fn add(component: &[u8]) -> Result<Vec<u8>> {
    let mut rewritten = Component::new();
    let parsed = Checkpoints.parse_component(&mut rewritten, Parser::new(0), component);
    parsed
        .map(|()| rewritten.finish())
        .map_err(|cause| error!(BadPlugin, "it is not valid WebAssembly: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_throw_looks_at_the_deadline_first() {
        let component = |checkpoint: &str| {
            let text = format!(
                "(component (core module (tag) (func {checkpoint} throw 0) (func (param exnref) local.get 0 {checkpoint} throw_ref)))"
            );
            wat::parse_str(text).unwrap()
        };
        assert_eq!(add(&component("")).unwrap(), component("loop end"));
    }
}
