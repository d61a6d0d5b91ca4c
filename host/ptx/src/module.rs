use crate::syntax::{self, Syntax};
use crate::typed::{self, ClusterRule, Effort, Kernel};
use crate::{Error, Space, Statics, Type, Variable};

/// A PTX module whose syntax is sound.
#[derive(Debug)]
pub struct Module {
    pub(crate) text: String,
    pub(crate) syntax: Syntax,
    signatures: Vec<Signature>,
    statics: Statics,
}

/// What a launch must know about a kernel.
#[derive(Clone, Debug)]
pub struct Signature {
    pub name: String,
    pub params: Vec<Param>,
    pub param_bytes: u32,
    /// From `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// From `.maxntid`.
    pub max_threads: Option<u32>,
    pub cluster: ClusterRule,
    /// Static shared memory of a block, with that of callees and of the module's variables in use.
    pub shared_bytes: u64,
    /// Local memory of a thread, counted in the same way.
    pub local_bytes: u64,
}

/// A kernel parameter and its place among the launch's parameter bytes.
#[derive(Clone, Debug)]
pub struct Param {
    pub name: String,
    pub offset: u32,
    pub size: u32,
    pub align: u32,
    /// Its declared type, unless it is an array, as a struct is.
    pub scalar: Option<Type>,
}

impl Module {
    pub fn parse(source: &[u8]) -> Result<Module, Error> {
        let text = syntax::clean(source)?;
        let syntax = syntax::parse(&text)?;
        let signatures = syntax::signatures(&syntax)?;
        Ok(Module { statics: Statics::new(&syntax.variables), text, syntax, signatures })
    }

    /// The source as printable ASCII with no BOM and no NUL. Lines keep their numbers.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The kernels that the module defines, in the order of the file.
    pub fn kernels(&self) -> &[Signature] {
        &self.signatures
    }

    /// The bytes of `.global` and `.const` memory that the module declares, padding included.
    pub fn variable_bytes(&self) -> u64 {
        let persistent =
            |variable: &&Variable| matches!(variable.space, Space::Global | Space::Const);
        let variables = self.variables().iter().filter(persistent);
        variables.fold(self.syntax.function_static_bytes, syntax::append)
    }

    /// Where those variables lie when the kernels are fenced.
    pub fn statics(&self) -> &Statics {
        &self.statics
    }

    /// The variables at module scope.
    pub fn variables(&self) -> &[Variable] {
        &self.syntax.variables
    }

    /// The PTX version, major and minor.
    pub fn version(&self) -> (u32, u32) {
        self.syntax.version
    }

    /// The architecture of `.target`, such as `sm_80`.
    pub fn target(&self) -> &str {
        &self.syntax.target
    }

    /// The path that `.file` gives for the file number of a [`typed::Location`].
    pub fn source_file(&self, number: u32) -> Option<&str> {
        self.syntax.files.path(number)
    }

    /// Where the source defines the function with this [`id`](typed::Function::id). A refusal that is of no one
    /// instruction gives this line.
    pub fn definition(&self, function: u32) -> Option<typed::Location> {
        self.syntax.functions.get(function as usize)?.body.as_ref()?.location
    }

    /// The typed form of `kernels()[index]` and of all that it calls. It is built anew each time.
    pub fn typed_kernel(&self, index: usize) -> Result<Kernel, Error> {
        typed::kernel(self, index, &mut Effort::new(self.text.len()))
    }
}
