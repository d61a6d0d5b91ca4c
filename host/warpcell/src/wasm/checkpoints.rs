//! Makes a plugin look at its deadline after every call. The engine looks only where a function or
//! a loop begins, so a long row of host calls, or the way back from a deep recursion, would outlast it.

use std::convert::Infallible;

use warpcell_device::{Result, error};
use wasm_encoder::reencode::{Error, Reencode, ReencodeComponent};
use wasm_encoder::{BlockType, CodeSection, Component, Instruction};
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
            function.instruction(&self.instruction(operator)?);
            if can_take_long {
                function
                    .instruction(&Instruction::Loop(BlockType::Empty))
                    .instruction(&Instruction::End);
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
