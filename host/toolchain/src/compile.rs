//! Compiles one source to an object. For CUDA C++ these are nvcc's own steps, with clang for wasm64 as its host compiler.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use sha2::{Digest, Sha256};
use warpcell_device::Result;

use crate::architecture::{self, Architectures, HOPPER, PORTABLE};
use crate::functions::{self, Function};
use crate::source::Language;
use crate::tools::{file_error, run};
use crate::{Options, Standard, Toolchain, not_offered};

/// The passes over a CUDA C++ source, as their files are named. Most sources have no pass for an older device.
const HOST: &str = "host";
const DEVICE: &str = "device";
const OLDER_DEVICE: &str = "older";

/// What nvcc defines for both passes.
const NVCC_MACROS: [&str; 11] = [
    "-D__CUDACC__",
    "-D__NVCC__",
    "-D__CUDACC_VER_MAJOR__=13",
    "-D__CUDACC_VER_MINOR__=0",
    "-D__CUDACC_VER_BUILD__=88",
    "-D__CUDA_API_VER_MAJOR__=13",
    "-D__CUDA_API_VER_MINOR__=0",
    "-D__NVCC_DIAG_PRAGMA_SUPPORT__=1",
    "-D__CUDACC_DEVICE_ATOMIC_BUILTINS__=1",
    "-D__CUDACC_EXTENDED_LAMBDA__",
    "-D__CUDACC_RELAXED_CONSTEXPR__",
];

const FRONT_END_OPTIONS: &str = "--static-host-stub --device-hidden-visibility --clang --clang_version=200100 \
    --display_error_number --allow_managed --extended-lambda --relaxed_constexpr";

const DEVICE_OPTIONS: &str =
    "-m64 --no-version-ident -ftz=0 -prec_div=1 -prec_sqrt=1 -fmad=1 -tused -generate-line-info";

/// Reports need lines, and `call` needs types: also of a struct whose constructors no source defines.
const DEBUG_OPTIONS: [&str; 3] = ["-g", "-Xclang", "-debug-info-kind=limited"];

/// The engine looks at the deadline in each round of a loop, and keeps the loop's variables in memory across that look.
const UNROLLING: [&str; 4] =
    ["-mllvm", "-unroll-partial-threshold=200", "-mllvm", "-unroll-max-count=8"];

/// Only loops use vectors. Elsewhere a report gives the size of the access that the user wrote.
const VECTORS: [&str; 2] = ["-msimd128", "-fno-slp-vectorize"];

pub(crate) struct Object {
    pub file: PathBuf,
    /// The files that it was made from, but for the toolchain's and those that were given as text.
    pub read_files: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// The host functions of C linkage that it defines.
    pub functions: Vec<Function>,
}

/// One source of a build.
pub(crate) struct Unit<'a> {
    pub toolchain: &'a Toolchain,
    pub options: &'a Options,
    /// What messages call the source.
    pub name: &'a Path,
    /// Where its text lies.
    pub source: &'a Path,
    pub scratch: &'a Path,
    /// Its place among the sources, which keeps its files apart from theirs.
    pub index: usize,
}

impl Unit<'_> {
    pub fn compile(&self, language: Language) -> Result<Object> {
        let said = match language {
            Language::C => self.compile_plain(self.toolchain.tools.c_compiler()),
            Language::Cxx => self.compile_plain(self.cxx_compiler()),
            Language::Cuda => self.compile_cuda(),
        };
        let mut warnings = said.map_err(not_offered::explain)?;
        warnings.retain(|warning| !warning.is_empty());
        let mut read_files = self.read_files("host.d")?;
        let mut functions = functions::defined_in(&self.read("o")?)?;
        if let Language::Cuda = language {
            read_files.extend(self.read_files("device.d")?);
            read_files.extend(self.read_files("older.d").unwrap_or_default());
            // A kernel has a stub of its own name among the host's functions.
            let ptx = self.read_text("device.ptx")?;
            functions.retain(|function| !ptx.contains(&format!(".entry {}(", function.name)));
        }
        Ok(Object { file: self.file("o"), read_files, warnings, functions })
    }

    fn read(&self, ending: &str) -> Result<Vec<u8>> {
        fs::read(self.file(ending)).map_err(file_error(&self.file(ending)))
    }

    fn read_text(&self, ending: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(ending)?).into_owned())
    }

    fn file(&self, ending: &str) -> PathBuf {
        self.scratch.join(format!("unit{}.{ending}", self.index))
    }

    fn write(&self, ending: &str, text: &str) -> Result<()> {
        fs::write(self.file(ending), text).map_err(file_error(&self.file(ending)))
    }

    fn standard(&self) -> &'static str {
        match self.options.standard {
            Standard::Cxx17 => "c++17",
            Standard::Cxx20 => "c++20",
        }
    }

    fn cxx_compiler(&self) -> Command {
        let mut clang = self.toolchain.tools.cxx_compiler();
        // GCC, for which most programs are written, lets these pass.
        clang.args(["-Wno-c++11-narrowing", "-Wno-register", "-Wno-vla-cxx-extension"]);
        // CUTLASS specializes `std::is_reference`, which only libc++ forbids.
        clang.arg("-Wno-invalid-specialization");
        clang.arg(format!("-std={}", self.standard()));
        clang
    }

    /// Adds the source, and what it is read with. The names of the files that clang reads go to `listing`.
    fn reading_source(&self, mut clang: Command, listing: &str) -> Command {
        // A text finds the headers that it would as a file.
        clang.arg("-iquote").arg(Path::new(".").join(self.name.parent().unwrap_or(self.name)));
        for folder in &self.options.include_folders {
            clang.arg("-I").arg(folder);
        }
        clang.args(self.options.macros.iter().map(|definition| format!("-D{definition}")));
        self.add_cuda_headers(&mut clang);
        clang.args(["-MMD", "-MT", "object", "-MF"]).arg(self.file(listing));
        // A name that begins with a dash would be taken for an option.
        let is_dashed = self.source.as_os_str().as_encoded_bytes().starts_with(b"-");
        clang.arg(Path::new(if is_dashed { "." } else { "" }).join(self.source));
        clang
    }

    fn add_cuda_headers(&self, clang: &mut Command) {
        let Toolchain { tools, runtime, .. } = self.toolchain;
        for folder in
            [runtime.join("include"), tools.cuda.join("include"), tools.cuda.join("include/cccl")]
        {
            clang.arg("-isystem").arg(folder);
        }
        clang.args(["-D__linux__", "-D__unix__", "-D__NV_NO_HOST_COMPILER_CHECK=1"]);
        // No profiler can attach to a program, and without one NVTX's calls do nothing.
        clang.arg("-DNVTX_DISABLE");
    }

    fn compile_plain(&self, clang: Command) -> Result<Vec<String>> {
        let mut clang = self.reading_source(clang, "host.d");
        Ok(vec![run(clang
            .args(DEBUG_OPTIONS)
            .args(UNROLLING)
            .args(VECTORS)
            .args(["-c", "-o"])
            .arg(self.file("o")))?])
    }

    fn compile_cuda(&self) -> Result<Vec<String>> {
        // Both passes put this in the names of static kernels. Giving it to them lets them run side by side.
        let digest = Sha256::digest(self.name.as_os_str().as_encoded_bytes());
        self.write("id", &format!("_{}_{}_cu", hex::encode(&digest[..4]), self.index))?;
        let all = self.preprocess_kernels()?;
        let newest = all[all.len() - 1];
        let compile_device_code =
            || rayon::join(|| self.compile_kernels(newest, DEVICE), || self.try_older_device(&all));
        let (host, (device, has_older)) =
            rayon::join(|| self.split_off_host_code(&all), compile_device_code);
        let warnings = vec![host?, device?];

        // The PTX texts stand in for the fat binary that the generated code registers. An empty one ends them.
        let texts = [DEVICE].into_iter().chain(has_older.then_some(OLDER_DEVICE));
        let embed = |pass| format!("#embed \"unit{}.{pass}.ptx\"\n, 0,\n", self.index);
        let embedded = String::from_iter(texts.map(embed));
        self.write(
            "device.fatbin.c",
            &format!("static const char __fatDeviceText[] = {{\n{embedded}0}};\n"),
        )?;
        let mut clang = self.cxx_compiler();
        self.add_cuda_headers(&mut clang);
        clang.args(Architectures { all: &all, current: Some(newest) }.macros());
        clang.args(["-D__NV_LEGACY_LAUNCH", "-D__HORIZON__", "-w", "-c"]).args(DEBUG_OPTIONS);
        clang.args(UNROLLING).args(VECTORS);
        run(clang.arg(self.file("host.cpp")).arg("-o").arg(self.file("o")))?;
        Ok(warnings)
    }

    /// Chooses the architectures, from the oldest, and preprocesses the source for the newest.
    fn preprocess_kernels(&self) -> Result<Vec<&str>> {
        let preprocess = |all: &[&str]| {
            self.preprocess(DEVICE, Architectures { all, current: all.last().copied() })
        };
        if let Some(named) = &self.options.architecture {
            return preprocess(&[named]).map(|()| vec![named.as_str()]);
        }
        // A failure may be an `#error` that asks for Hopper. Any other comes again.
        if preprocess(&[PORTABLE]).is_ok() && !self.mentions_hopper()? {
            return Ok(vec![PORTABLE]);
        }
        preprocess(&[PORTABLE, HOPPER]).map(|()| vec![PORTABLE, HOPPER])
    }

    /// Says whether it has made PTX for an older architecture too. A source that uses Hopper's features with no guard has none.
    fn try_older_device(&self, all: &[&str]) -> bool {
        let [older, _] = *all else { return false };
        self.preprocess(OLDER_DEVICE, Architectures { all, current: Some(older) }).is_ok()
            && self.compile_kernels(older, OLDER_DEVICE).is_ok()
    }

    /// Looks through the source, and those of its headers that are not the toolchain's.
    fn mentions_hopper(&self) -> Result<bool> {
        let files = prerequisites(&self.read_text("device.d")?);
        let own = files.iter().filter(|file| !file.starts_with(self.toolchain.folder()));
        let mut texts = own.filter_map(|file| fs::read(file).ok());
        Ok(texts.any(|text| architecture::mentions_hopper(&String::from_utf8_lossy(&text))))
    }

    fn preprocess(&self, pass: &str, architectures: Architectures<'_>) -> Result<()> {
        let mut clang = self.cxx_compiler();
        clang.args(["-E", "-w", "-x", "c++"]).args(NVCC_MACROS).args(architectures.macros());
        clang.arg("-include").arg(self.toolchain.runtime.join("include/first.h"));
        let preprocessed = self.file(&format!("{pass}.ii"));
        run(self.reading_source(clang, &format!("{pass}.d")).arg("-o").arg(preprocessed)).map(drop)
    }

    /// Runs one of NVIDIA's two front ends, which reads the source as it was preprocessed for `pass`.
    fn front_end(&self, program: &str, pass: &str, options: Vec<OsString>) -> Result<String> {
        let mut command = Command::new(self.toolchain.tools.cuda.join(program));
        command.arg(format!("--{}", self.standard())).args(FRONT_END_OPTIONS.split_whitespace());
        command.env("NVVMIR_LIBRARY_DIR", self.toolchain.tools.cuda.join("nvvm/libdevice"));
        command.arg("--orig_src_file_name").arg(self.name);
        command.arg("--orig_src_path_name").arg(self.name);
        command.arg("--module_id_file_name").arg(self.file("id"));
        // The input must come after every option.
        run(command.args(options).arg(self.file(&format!("{pass}.ii"))))
    }

    fn split_off_host_code(&self, all: &[&str]) -> Result<String> {
        self.preprocess(HOST, Architectures { all, current: None })?;
        let mut options = ["--m64", "--parse_templates"].map(OsString::from).to_vec();
        options.extend(["--gen_c_file_name".into(), self.file("host.cpp").into()]);
        options.extend(["--stub_file_name".into(), self.file("device.stub.c").into()]);
        self.front_end("bin/cudafe++", HOST, options)
    }

    fn compile_kernels(&self, architecture: &str, pass: &str) -> Result<String> {
        let mut options: Vec<_> = DEVICE_OPTIONS.split_whitespace().map(OsString::from).collect();
        options.extend(["-arch".into(), format!("compute_{architecture}").into()]);
        for (option, ending) in [
            ("--stub_file_name", "stub.c"),
            ("--include_file_name", "fatbin.c"),
            ("--gen_c_file_name", "c"),
            ("--gen_device_file_name", "gpu"),
            ("-o", "ptx"),
        ] {
            options.extend([option.into(), self.file(&format!("{pass}.{ending}")).into()]);
        }
        let warnings = self.front_end("nvvm/bin/cicc", pass, options)?;
        // The compiler makes the names of files whole. The user knows them as they were given.
        let here = format!("\"{}/", std::env::current_dir().unwrap_or_default().display());
        let ptx = format!("{pass}.ptx");
        self.write(&ptx, &self.read_text(&ptx)?.replace(&here, "\""))?;
        Ok(warnings)
    }

    fn read_files(&self, listing: &str) -> Result<Vec<PathBuf>> {
        let mut files = prerequisites(&self.read_text(listing)?);
        files.retain(|file| {
            !file.starts_with(self.toolchain.folder()) && !file.starts_with(self.scratch)
        });
        Ok(files)
    }
}

/// Reads the one rule for `make` that clang writes.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    // No name holds a NUL, so one can stand for an escaped space.
    let rule =
        rule.replace("\\\n", " ").replace("\\ ", "\0").replace("\\#", "#").replace("$$", "$");
    rule.split_ascii_whitespace().skip(1).map(|name| name.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_in_a_rule_keep_their_spaces_and_signs() {
        let rule = "object: my\\ main.cu \\\n  inc/a\\#1.h cost$$.h\n";
        assert_eq!(prerequisites(rule), ["my main.cu", "inc/a#1.h", "cost$.h"].map(PathBuf::from));
    }
}
