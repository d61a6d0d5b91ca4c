//! The grammar of the command line.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use warpcell_jobs::job::{Files, KernelArgument, ProgramRun, Standard, words};
use warpcell_jobs::{Failure, data};

const KERNEL_ARGUMENT_HELP: &str = "\
Each ARG is one parameter, in order:
  i32=5                 a scalar: i8 to i64, u8 to u64 (also as 0x1f), f32, f64
  bytes=HEX             a struct, byte by byte
  null                  a null pointer
  in=FILE               a read-only buffer
  inout=FILE            a buffer that is written back on success
  out=FILE:DTYPE:SHAPE  a zeroed buffer that is saved on success, as in out=c.npy:f32:64x64
  map=BOX[:swizzleN][:nan]:BUFFER
                        for a kernel, a tensor map of one of those, as in map=64x64:swizzle128:in=a.npy

A FILE is x.npy, x.npz[:NAME], x.safetensors[:NAME], or raw bytes: x.bin[:DTYPE[:SHAPE]]";

/// Runs untrusted CUDA C++ programs, Wasm plugins and PTX kernels, on a GPU or on the CPU.
#[derive(Parser)]
#[command(name = "warpcell", version, args_override_self = true)]
pub struct CommandLine {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a CUDA C++ program, or call an entry of a plugin
    Run(RunArguments),
    /// Call an `extern "C"` host function of a CUDA C++ program
    #[command(after_help = KERNEL_ARGUMENT_HELP)]
    Call(CallArguments),
    /// Build a CUDA C++ program into a plugin
    Build(BuildArguments),
    /// Fetch the toolchain that CUDA C++ programs need
    Setup(Options),
    /// Launch one kernel, with no plugin
    #[command(after_help = KERNEL_ARGUMENT_HELP)]
    Launch(LaunchArguments),
    /// Say which kernels are accepted, and why not
    Check(CheckArguments),
    /// Run the tests of a plugin
    Test(TestArguments),
    /// Run a job for each line of a file, and print a verdict for each
    Batch(BatchArguments),
    /// Show a batch's verdicts as a table, or as a page with charts
    Report(ReportArguments),
    /// Write a small plugin or program to start from
    New(NewArguments),
    /// Show the devices, the policy in effect, and what this machine lacks
    Info(Options),
    /// Print a shell's completion script
    Completions(CompletionsArguments),
}

// Declared before and after the command, not as clap's globals: with those, a `--set` after
// the command would silently drop every `--set` before it.
#[derive(Args, Clone)]
#[command(next_help_heading = "Options of every command")]
pub struct Options {
    /// auto (the default), cuda[:N] or cpu[:PROFILE[:CAPACITY]]; a batch takes several, with commas
    #[arg(long)]
    pub device: Option<String>,
    /// Read quotas and permissions from a file
    #[arg(long, value_name = "FILE.toml")]
    pub policy: Option<PathBuf>,
    /// Set one key of the policy; wins over the file
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<Assignment>,
    /// The deadline, such as 2s or 500ms; wins over --set
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<String>,
    /// Where the work runs; by default process for a batch, and otherwise none
    #[arg(long, value_name = "MODE")]
    pub isolate: Option<Isolation>,
    /// Look for races, unwritten reads and divergent barriers, on the CPU device
    #[arg(long)]
    pub sanitize: bool,
    /// Count each kernel's instructions, sectors, bank conflicts and divergence, on the CPU device
    #[arg(long)]
    pub counters: bool,
    /// Write a timeline that Perfetto opens
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
    /// Print one JSON object on stdout
    #[arg(long)]
    json: bool,
}

impl Options {
    pub fn needs_the_cpu(&self) -> bool {
        self.sanitize || self.counters
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Isolation {
    /// In this process
    None,
    /// In a confined worker process
    Process,
}

#[derive(Args)]
pub struct RunArguments {
    /// A plugin (.wasm), or the sources of a program (.cu, .cpp, .c)
    #[arg(value_name = "FILE", required = true)]
    pub files: Vec<PathBuf>,
    /// The entry to call; by default the plugin's first
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// Give the plugin a parameter
    #[arg(long = "param", value_name = "K=V", value_parser = assignment)]
    pub params: Vec<Assignment>,
    /// Give the plugin an array: x.npy, x.npz[:NAME], x.safetensors[:NAME], or raw bytes as x.bin[:DTYPE[:SHAPE]]
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = named_file)]
    pub inputs: Vec<Assignment>,
    /// Save an array that the plugin gives, if the call succeeds
    #[arg(long = "output", value_name = "NAME=FILE", value_parser = named_file)]
    pub outputs: Vec<Assignment>,
    /// Let a program read the files under a folder, and with :rw write them
    #[arg(long = "dir", value_name = "DIR[:rw]")]
    pub folders: Vec<String>,
    /// A program's arguments
    #[arg(value_name = "ARG", last = true)]
    pub argv: Vec<String>,
    #[command(flatten)]
    pub program: ProgramArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct CallArguments {
    /// A source (.cu, .cpp, .c), or a program that is built (.wasm)
    #[arg(value_name = "PROGRAM")]
    pub file: PathBuf,
    /// The function to call
    #[arg(value_name = "FUNCTION")]
    pub function: String,
    /// The function's parameters, described below
    #[arg(value_name = "ARG")]
    pub args: Vec<KernelArgument>,
    /// Let it read the files under a folder, and with :rw write them
    #[arg(long = "dir", value_name = "DIR[:rw]")]
    pub folders: Vec<String>,
    #[command(flatten)]
    pub program: ProgramArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct BuildArguments {
    /// The program's .cu, .cpp and .c files
    #[arg(value_name = "SOURCE", required = true)]
    pub sources: Vec<PathBuf>,
    /// Where the plugin goes
    #[arg(short, long, value_name = "OUT.wasm")]
    pub output: PathBuf,
    #[command(flatten)]
    pub program: ProgramArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct ProgramArguments {
    #[command(flatten)]
    pub compiler: CompilerArguments,
    /// The language's standard; by default c++17
    #[arg(long, value_name = "c++NN")]
    pub std: Option<CxxStandard>,
}

impl ProgramArguments {
    /// Refuses options that would do nothing for a plugin.
    pub fn check_none_given(&self) -> Result<(), Failure> {
        match self.std.is_some() || self.compiler.are_given() {
            true => Err(Failure::usage(
                "-I, -D, --arch and --std need sources; a plugin is built already",
            )),
            false => Ok(()),
        }
    }

    /// A run of the program in these files, with no arguments so far.
    pub fn for_files(&self, files: &[PathBuf]) -> ProgramRun {
        let CompilerArguments { include, define, arch } = self.compiler.clone();
        let std = self.std.map(|std| match std {
            CxxStandard::Cxx17 => Standard::Cxx17,
            CxxStandard::Cxx20 => Standard::Cxx20,
        });
        let program = Files::Several(files.into());
        ProgramRun {
            program,
            include,
            define,
            arch,
            std,
            zeroes_outputs: true,
            ..ProgramRun::default()
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CxxStandard {
    #[value(name = "c++17")]
    Cxx17,
    #[value(name = "c++20")]
    Cxx20,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Options for CUDA C++")]
pub struct CompilerArguments {
    /// Look for headers in this folder too
    #[arg(short = 'I', long, value_name = "DIR")]
    pub include: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "K[=V]")]
    pub define: Vec<String>,
    /// Compile for this architecture; by default the device's, and for a program sm_80, with sm_90a if needed
    #[arg(long, value_name = "sm_NN")]
    pub arch: Option<String>,
}

impl CompilerArguments {
    fn are_given(&self) -> bool {
        !self.include.is_empty() || !self.define.is_empty() || self.arch.is_some()
    }

    /// Refuses options that would do nothing for this file.
    pub fn check_suits(&self, file: &Path) -> Result<(), Failure> {
        match self.are_given() && !data::has_extension(file, "cu") {
            true => Err(Failure::usage(
                "-I, -D and --arch need a .cu file; to try PTX on an older GPU, use --device cpu:t4",
            )),
            false => Ok(()),
        }
    }
}

#[derive(Args, Clone)]
pub struct LaunchArguments {
    /// PTX, or CUDA C++ (.cu), which needs NVRTC
    #[arg(value_name = "KERNELS")]
    pub source: PathBuf,
    /// The kernel to launch, such as saxpy or 'scale<float, 4>'
    #[arg(value_name = "NAME")]
    pub kernel: String,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = words::dimensions)]
    pub grid: [u32; 3],
    /// Threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = words::dimensions)]
    pub block: [u32; 3],
    /// Blocks in a cluster; by default what the kernel requires
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = words::dimensions)]
    pub cluster: Option<[u32; 3]>,
    /// Run all blocks at once, so that they can meet at a grid barrier
    #[arg(long)]
    pub cooperative: bool,
    /// Dynamic shared memory of a block, such as 4096 or 48KiB
    #[arg(long, value_name = "BYTES", default_value = "0", value_parser = words::shared_size)]
    pub shared: u32,
    /// Launch this many times on the same buffers
    #[arg(long, value_name = "N", default_value = "1", value_parser = words::count)]
    pub repeat: u32,
    /// The kernel's parameters, described below
    #[arg(value_name = "ARG")]
    pub args: Vec<KernelArgument>,
    #[command(flatten)]
    pub compiler: CompilerArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct CheckArguments {
    /// A plugin, PTX, or CUDA C++ (.cu), which needs NVRTC
    #[arg(value_name = "FILE")]
    pub source: PathBuf,
    /// Save the fenced PTX, if every kernel is accepted
    #[arg(long, value_name = "FENCED.ptx")]
    pub emit: Option<PathBuf>,
    /// Save the PTX that a .cu file compiles to
    #[arg(long, value_name = "FILE.ptx")]
    pub ptx: Option<PathBuf>,
    /// Make an instance of a kernel template, such as 'scale<float, 4>'
    #[arg(long, value_name = "NAME")]
    pub instance: Vec<String>,
    #[command(flatten)]
    pub compiler: CompilerArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct TestArguments {
    /// The plugin
    #[arg(value_name = "PLUGIN.wasm")]
    pub plugin: PathBuf,
    /// Run only the tests whose names contain this
    pub filter: Option<String>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE.xml")]
    pub junit: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct BatchArguments {
    /// One JSON object a line, or - for stdin
    #[arg(value_name = "JOBS.jsonl")]
    pub jobs: PathBuf,
    /// Skip the jobs that have a verdict in this file, and add the others' to it
    #[arg(long, value_name = "RESULTS.jsonl")]
    pub resume: Option<PathBuf>,
    /// With --resume, also run the jobs whose verdict has the status `error`
    #[arg(long, requires = "resume")]
    pub retry_errors: bool,
    /// Workers on each device; by default one on a GPU, and one a core on the CPU
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub workers: Option<u16>,
    /// Run a job up to this many times more if its worker is lost
    #[arg(long, value_name = "N", default_value = "0")]
    pub retries: u8,
    #[command(flatten)]
    pub compiler: CompilerArguments,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct ReportArguments {
    /// The verdicts of a batch, or - for stdin
    #[arg(value_name = "RESULTS.jsonl")]
    pub results: PathBuf,
    /// Write one HTML file that needs no network, and print no table
    #[arg(short, long, value_name = "FILE.html")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
pub struct NewArguments {
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    pub folder: PathBuf,
    /// The plugin's language
    #[arg(long, default_value = "rust")]
    pub lang: Language,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    Rust,
    C,
    Python,
    Cuda,
}

#[derive(Args)]
pub struct CompletionsArguments {
    /// The shell
    pub shell: Shell,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
}

impl CommandLine {
    /// The command, and the options from both sides of it.
    pub fn into_parts(self) -> (Command, Options) {
        let before = self.options;
        let after = match &self.command {
            Command::Run(RunArguments { options, .. })
            | Command::Call(CallArguments { options, .. })
            | Command::Build(BuildArguments { options, .. })
            | Command::Setup(options)
            | Command::Launch(LaunchArguments { options, .. })
            | Command::Check(CheckArguments { options, .. })
            | Command::Test(TestArguments { options, .. })
            | Command::Batch(BatchArguments { options, .. })
            | Command::Report(ReportArguments { options, .. })
            | Command::New(NewArguments { options, .. })
            | Command::Completions(CompletionsArguments { options, .. })
            | Command::Info(options) => options.clone(),
        };
        let options = Options {
            device: after.device.or(before.device),
            policy: after.policy.or(before.policy),
            set: [before.set, after.set].concat(),
            timeout: after.timeout.or(before.timeout),
            isolate: after.isolate.or(before.isolate),
            sanitize: after.sanitize || before.sanitize,
            counters: after.counters || before.counters,
            trace: after.trace.or(before.trace),
            json: after.json || before.json,
        };
        (self.command, options)
    }
}

pub fn completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "warpcell", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Looks at the bare words, because a command line that does not parse is answered in JSON too.
pub fn asks_for_json(words: &[OsString]) -> bool {
    let mut options = words.iter().skip(1).take_while(|word| *word != "--");
    options.any(|word| word == "--json")
}

fn assignment(text: &str) -> Result<Assignment, &'static str> {
    match text.split_once('=') {
        None => Err("expected a name, `=` and a value"),
        Some(("", _)) => Err("the name before `=` is missing"),
        Some((name, value)) => Ok(Assignment { name: name.to_owned(), value: value.to_owned() }),
    }
}

fn named_file(text: &str) -> Result<Assignment, &'static str> {
    let named = assignment(text).ok().filter(|file| !file.value.is_empty());
    named.ok_or("expected the array's name, `=` and a file, as in grid=data.npy")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<(Command, Options), clap::Error> {
        let words = std::iter::once("warpcell").chain(line.split(' '));
        CommandLine::try_parse_from(words).map(CommandLine::into_parts)
    }

    #[test]
    fn options_from_both_sides_of_the_command_count() {
        let line = "--set a=1 --device cuda --timeout 2s run p.wasm --set b=x=y --device cpu";
        let (_, options) = parse(line).unwrap();
        let settings: Vec<_> = options.set.iter().map(|s| (&*s.name, &*s.value)).collect();
        assert_eq!(settings, [("a", "1"), ("b", "x=y")]);
        assert_eq!(options.device.as_deref(), Some("cpu"));
        assert_eq!(options.timeout.as_deref(), Some("2s"));
    }

    #[test]
    fn kernel_arguments_may_stand_among_options() {
        let line = "launch k.ptx add i32=-1 --grid 4,2 null --block 32 --shared 4KiB in=a";
        let Ok((Command::Launch(launch), _)) = parse(line) else {
            panic!("not a launch");
        };
        assert_eq!((launch.grid, launch.block), ([4, 2, 1], [32, 1, 1]));
        assert_eq!((launch.shared, launch.repeat), (4096, 1));
        assert_eq!(launch.args.len(), 3);
    }

    #[test]
    fn malformed_lines_are_refused() {
        for line in [
            "info --isolate container",
            "run p.wasm --input a.npy",
            "run p.wasm --output grid=",
            "run p.wasm --param =1",
            "launch k.ptx k --grid 0 --block 1",
            "launch k.ptx k --grid 1,1,1,1 --block 1",
            "launch k.ptx k --grid 4294967296 --block 1",
            "launch k.ptx k --grid 1 --block 1 --repeat 0",
            "launch k.ptx k --grid 1 --block 1 --shared 4GiB",
        ] {
            assert!(parse(line).is_err(), "{line}");
        }
    }
}
