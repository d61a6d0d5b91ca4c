//! Writes the table of `guests/cuda/runtime/entries/table.h` as C, with a caller for each function.

use std::fs;
use std::path::{Path, PathBuf};

use warpcell_device::Result;

use super::{Function, Parameter, Shape, Type};
use crate::Toolchain;
use crate::source::c_string;
use crate::tools::{file_error, run};

/// A plugin has at most 1,024 entries, with names of at most 256 bytes, and `main` is one.
const MAX_FUNCTIONS: usize = 1023;
const MAX_NAME_BYTES: usize = 256;

/// Gives the table's object.
pub(crate) fn compile_table(
    toolchain: &Toolchain,
    functions: &[&Function],
    scratch: &Path,
) -> Result<PathBuf> {
    let listed = functions.iter().filter(|it| it.name.len() <= MAX_NAME_BYTES).take(MAX_FUNCTIONS);
    let (definitions, rows): (String, String) =
        listed.enumerate().map(|(index, function)| write_function(index, function)).unzip();
    let (source, object) = (scratch.join("functions.c"), scratch.join("functions.o"));
    let text = format!(
        "{definitions}const struct HostFunction warpcell_functions[] = {{\n{rows}{{0}}}};\n"
    );
    fs::write(&source, text).map_err(file_error(&source))?;
    let mut clang = toolchain.tools.bare_clang();
    clang.arg("-include").arg(toolchain.runtime.join("runtime/entries/table.h"));
    run(clang.args(["-w", "-c"]).arg(source).arg("-o").arg(&object))?;
    Ok(object)
}

/// The function's caller and parameters, and its row of the table.
fn write_function(index: usize, function: &Function) -> (String, String) {
    let (name, signature) = (c_string(&function.name), c_string(&function.signature()));
    let Some(Call { result, result_dtype, passed }) = Call::of(function) else {
        return (String::new(), format!("{{{name}, {signature}}},\n"));
    };
    let types = Vec::from_iter(passed.iter().map(|it| it.c_type)).join(", ");
    let types = if types.is_empty() { "void" } else { &types };
    let values = passed.iter().enumerate().map(|(at, it)| match it.is_by_address {
        true => format!("arguments[{at}]"),
        false => format!("*({}*)arguments[{at}]", it.c_type),
    });
    let values = Vec::from_iter(values).join(", ");
    let keep = if result == "void" { String::new() } else { format!("*({result}*)result = ") };
    let parameters = String::from_iter(passed.iter().map(|it| &*it.row));
    let definitions = format!(
        "{result} warpcell_target_{index}({types}) __asm__({name});\n\
         static void call_{index}(void** arguments, void* result) {{ {keep}warpcell_target_{index}({values}); }}\n\
         static const struct HostParameter parameters_{index}[] = {{\n{parameters}{{0}}}};\n"
    );
    let count = passed.len();
    let row = format!(
        "{{{name}, {signature}, call_{index}, \"{result_dtype}\", parameters_{index}, {count}}},\n"
    );
    (definitions, row)
}

/// How a function is called from C.
struct Call {
    result: &'static str,
    /// Empty for a result that the caller is not given.
    result_dtype: &'static str,
    passed: Vec<Passed>,
}

struct Passed {
    c_type: &'static str,
    is_by_address: bool,
    /// Its `HostParameter`.
    row: String,
}

impl Call {
    fn of(function: &Function) -> Option<Self> {
        let (result, result_dtype) = match function.result.shape {
            _ if function.is_variadic => return None,
            Shape::Void => ("void", ""),
            Shape::Scalar(scalar) => (scalar.c_type, scalar.dtype),
            Shape::Pointer(_) | Shape::Struct { .. } | Shape::Other => return None,
        };
        let passed = function.parameters.iter().map(Passed::of).collect::<Option<_>>()?;
        Some(Self { result, result_dtype, passed })
    }
}

impl Passed {
    fn of(parameter: &Parameter) -> Option<Self> {
        let (kind, bytes, c_type, described) = match &parameter.ty.shape {
            Shape::Scalar(scalar) => ("SCALAR", scalar.bytes, Some(scalar.c_type), &parameter.ty),
            Shape::Pointer(to) if to.is_const => ("CONST_POINTER", 8, Some("void*"), &**to),
            Shape::Pointer(to) => ("POINTER", 8, Some("void*"), &**to),
            Shape::Struct { bytes, passed_as, .. } => {
                ("STRUCT", *bytes, passed_as.map(|it| it.c_type), &parameter.ty)
            }
            Shape::Void | Shape::Other => return None,
        };
        let (declaration, dtype) = (c_string(&parameter.declaration()), described.dtype());
        Some(Self {
            c_type: c_type.unwrap_or("void*"),
            is_by_address: c_type.is_none(),
            row: format!("{{{declaration}, {kind}, \"{dtype}\", {bytes}}},\n"),
        })
    }
}

impl Type {
    fn dtype(&self) -> &'static str {
        match self.shape {
            Shape::Scalar(scalar) => scalar.dtype,
            Shape::Struct { dtype, .. } => dtype.unwrap_or_default(),
            Shape::Void | Shape::Pointer(_) | Shape::Other => "",
        }
    }
}

impl Parameter {
    fn declaration(&self) -> String {
        format!("{} {}", self.ty.spelling, self.name).trim_end().into()
    }
}

impl Function {
    fn signature(&self) -> String {
        let mut parameters = Vec::from_iter(self.parameters.iter().map(Parameter::declaration));
        parameters.extend(self.is_variadic.then(|| "...".into()));
        format!("{} {}({})", self.result.spelling, self.name, parameters.join(", "))
    }
}
