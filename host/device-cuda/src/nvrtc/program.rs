//! One run of NVRTC, which has been loaded.

use std::ffi::{CStr, CString, c_char};
use std::ptr;

use cudarc::nvrtc::{result, sys};
use warpcell_device::{Error, Result, error};

use super::Compiled;
use super::headers::STAND_INS;

pub(super) struct Program(sys::nvrtcProgram);

fn failed(cause: result::NvrtcError) -> Error {
    error!(NoCompiler, "NVRTC failed: {cause}")
}

fn text(characters: Vec<c_char>) -> String {
    let bytes: Vec<u8> =
        characters.into_iter().map(|c| c.to_ne_bytes()[0]).take_while(|c| *c != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Program {
    pub fn new(source: &CStr, name: &CStr) -> Result<Self> {
        let (names, headers): (Vec<_>, Vec<_>) =
            STAND_INS.iter().map(|header| (header.name.as_ptr(), header.text.as_ptr())).unzip();
        let mut program = ptr::null_mut();
        // SAFETY: each text ends in NUL, and both lists have this many.
        let made = unsafe {
            sys::nvrtcCreateProgram(
                &mut program,
                source.as_ptr(),
                name.as_ptr(),
                names.len() as i32,
                headers.as_ptr(),
                names.as_ptr(),
            )
        };
        made.result().map(|()| Self(program)).map_err(failed)
    }

    /// No flag holds a NUL. Each of `instances` is made, and its symbol looked up.
    pub fn compile(self, flags: &[String], instances: &[String]) -> Result<Compiled> {
        let c_string = |name: &String| {
            CString::new(name.as_str())
                .map_err(|_| error!(BadInput, "a kernel's name holds a NUL byte"))
        };
        let instances: Vec<CString> = instances.iter().map(c_string).collect::<Result<_>>()?;
        // SAFETY: the program is live, each name ends in NUL, and a symbol lives as long as its program.
        unsafe {
            for name in &instances {
                sys::nvrtcAddNameExpression(self.0, name.as_ptr()).result().map_err(failed)?;
            }
            if result::compile_program(self.0, flags).is_err() {
                let log = text(result::get_program_log(self.0).map_err(failed)?);
                return Err(error!(CompileError, "{}", log.trim_end()));
            }
            let symbol_of = |name: &CString| {
                let mut symbol = ptr::null();
                sys::nvrtcGetLoweredName(self.0, name.as_ptr(), &mut symbol)
                    .result()
                    .map_err(failed)?;
                Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
            };
            let symbols = instances.iter().map(symbol_of).collect::<Result<_>>()?;
            Ok(Compiled { ptx: text(result::get_ptx(self.0).map_err(failed)?), symbols })
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: this is the program's one owner.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
