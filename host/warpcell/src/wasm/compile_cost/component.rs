//! The cost of what a component adds around its modules: its types, and the functions that it lifts and lowers.

use std::collections::HashMap;

use wasmparser::{
    BinaryReader, CanonicalFunction, ComponentAlias, ComponentDefinedType, ComponentExternalKind,
    ComponentInstance, ComponentOuterAliasKind, ComponentType, ComponentTypeDeclaration,
    ComponentTypeRef, ComponentValType, Payload, TypeBounds,
};

use super::Result;
use super::prices::{ADAPTER_NODE, Cost, FUNCTION, TYPE_NODE};

/// wasmparser reads a component type inside another by recursion with no limit, and so would
/// overflow the stack, which ends the process. Real types nest two or three deep.
pub(super) const MAX_TYPE_NESTING: usize = 32;

/// What has been read of a component and those inside it.
///
/// Each function that is lifted or lowered makes the engine walk its type as a tree, and a type
/// that names another twice doubles that tree in four bytes. So types are measured in tree nodes.
#[derive(Default)]
pub(super) struct Components<'a> {
    /// The nodes of each type, for each component or type declaration that is open.
    type_spaces: Vec<Vec<f64>>,
    /// The most nodes of any type that has been exported under each name.
    exported_types: HashMap<&'a str, f64>,
    /// The nodes of the largest function type.
    largest_function: f64,
    pub outer_functions: f64,
    inner_functions: f64,
    /// The lowered ones among `inner_functions`. Only a call between siblings needs an adapter.
    inner_lowerings: f64,
    /// How often any inner component is instantiated. Each time repeats its functions.
    instantiations: f64,
    /// Whether some type has passed `MAX_TYPE_NESTING`, after which no more types are read.
    pub nests_too_deep: bool,
}

impl<'a> Components<'a> {
    pub fn cost(&self) -> Cost {
        let functions = self.outer_functions + self.inner_functions * (1.0 + self.instantiations);
        let adapters = self.inner_lowerings * self.instantiations;
        (FUNCTION * 2.0 + TYPE_NODE * self.largest_function) * functions
            + ADAPTER_NODE * (self.largest_function * adapters)
    }

    /// Reads one payload of `file`.
    pub fn read(&mut self, payload: Payload<'a>, file: &'a [u8]) -> Result {
        match payload {
            Payload::Version { .. } => self.type_spaces.push(Vec::new()),
            Payload::End(_) => drop(self.type_spaces.pop()),
            Payload::ComponentTypeSection(types) => {
                let bytes = file.get(types.range()).unwrap_or_default();
                let mut reader = BinaryReader::new(bytes, types.range().start);
                for _ in 0..reader.read_var_u32()? {
                    if self.nests_too_deep {
                        break;
                    }
                    self.read_type(&mut reader, 0)?;
                }
            }
            Payload::ComponentAliasSection(aliases) => {
                for alias in aliases {
                    self.alias(&alias?);
                }
            }
            Payload::ComponentImportSection(imports) => {
                for import in imports {
                    let import = import?;
                    self.declare(import.name.name, import.ty);
                }
            }
            Payload::ComponentExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    if export.kind == ComponentExternalKind::Type {
                        let ty = ComponentTypeRef::Type(TypeBounds::Eq(export.index));
                        self.declare(export.name.name, ty);
                    }
                }
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    match instance? {
                        ComponentInstance::Instantiate { .. } => self.instantiations += 1.0,
                        ComponentInstance::FromExports(exports) => {
                            for export in exports {
                                if export.kind == ComponentExternalKind::Type {
                                    self.export(export.name.name, self.nodes(0, export.index));
                                }
                            }
                        }
                    }
                }
            }
            Payload::ComponentCanonicalSection(functions) => {
                for function in functions {
                    let is_lowering = matches!(function?, CanonicalFunction::Lower { .. });
                    if self.type_spaces.len() > 1 {
                        self.inner_functions += 1.0;
                        self.inner_lowerings += f64::from(is_lowering);
                    } else {
                        self.outer_functions += 1.0;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Finds the nodes of a type in the current space, or in one that is `levels_out` around it.
    fn nodes(&self, levels_out: u32, index: u32) -> f64 {
        let space = self.type_spaces.iter().rev().nth(levels_out as usize);
        space.and_then(|space| space.get(index as usize)).copied().unwrap_or(1.0)
    }

    /// Counts the nodes of a type that is made of `members`.
    fn tree<'t>(&self, members: impl IntoIterator<Item = &'t ComponentValType>) -> f64 {
        /// The engine refuses a larger type.
        const MAX_NODES: f64 = 1_000_000.0;
        let nodes = members.into_iter().map(|member| match *member {
            ComponentValType::Primitive(_) => 1.0,
            ComponentValType::Type(index) => self.nodes(0, index),
        });
        (1.0 + nodes.sum::<f64>()).min(MAX_NODES)
    }

    fn push(&mut self, nodes: f64) {
        if let Some(space) = self.type_spaces.last_mut() {
            space.push(nodes);
        }
    }

    fn export(&mut self, name: &'a str, nodes: f64) {
        let most = self.exported_types.entry(name).or_default();
        *most = most.max(nodes);
    }

    /// Notes an import or an export, which makes a new index if it is of a type.
    fn declare(&mut self, name: &'a str, ty: ComponentTypeRef) {
        let nodes = match ty {
            ComponentTypeRef::Type(TypeBounds::Eq(index)) => self.nodes(0, index),
            ComponentTypeRef::Type(TypeBounds::SubResource) => 1.0,
            _ => return,
        };
        self.export(name, nodes);
        self.push(nodes);
    }

    fn alias(&mut self, alias: &ComponentAlias<'a>) {
        match *alias {
            ComponentAlias::InstanceExport { kind: ComponentExternalKind::Type, name, .. } => {
                self.push(self.exported_types.get(name).copied().unwrap_or(1.0));
            }
            ComponentAlias::Outer { kind: ComponentOuterAliasKind::Type, count, index } => {
                self.push(self.nodes(count, index));
            }
            _ => {}
        }
    }

    /// Reads a type that lies inside `nesting` others.
    fn read_type(&mut self, reader: &mut BinaryReader<'a>, nesting: usize) -> Result {
        const COMPONENT_TYPE: u8 = 0x41;
        const INSTANCE_TYPE: u8 = 0x42;
        let mut nodes = 1.0;
        if matches!(reader.clone().read_u8()?, COMPONENT_TYPE | INSTANCE_TYPE) {
            reader.read_u8()?;
            self.read_declarations(reader, nesting + 1)?;
        } else {
            match reader.read()? {
                ComponentType::Defined(ty) => nodes = self.value_nodes(&ty),
                ComponentType::Func(ty) => {
                    let values = ty.params.iter().map(|(_, ty)| ty).chain(&ty.result);
                    self.largest_function = self.largest_function.max(self.tree(values));
                }
                _ => {}
            }
        }
        self.push(nodes);
        Ok(())
    }

    /// Reads the inside of a component type or an instance type.
    fn read_declarations(&mut self, reader: &mut BinaryReader<'a>, nesting: usize) -> Result {
        use ComponentTypeDeclaration::*;
        const TYPE_DECLARATION: u8 = 0x01;
        self.nests_too_deep |= nesting > MAX_TYPE_NESTING;
        self.type_spaces.push(Vec::new());
        for _ in 0..reader.read_var_u32()? {
            if self.nests_too_deep {
                break;
            }
            if reader.clone().read_u8()? == TYPE_DECLARATION {
                reader.read_u8()?;
                self.read_type(reader, nesting)?;
                continue;
            }
            match reader.read()? {
                Alias(alias) => self.alias(&alias),
                Export { name, ty } => self.declare(name.name, ty),
                Import(import) => self.declare(import.name.name, import.ty),
                Type(_) | CoreType(_) => {}
            }
        }
        self.type_spaces.pop();
        Ok(())
    }

    fn value_nodes(&self, ty: &ComponentDefinedType<'_>) -> f64 {
        use ComponentDefinedType::*;
        match ty {
            Record(fields) => self.tree(fields.iter().map(|(_, ty)| ty)),
            Variant(cases) => {
                cases.len() as f64 + self.tree(cases.iter().filter_map(|case| case.ty.as_ref()))
            }
            Tuple(members) => self.tree(members),
            List(member) | FixedLengthList(member, _) | Option(member) => self.tree([member]),
            Map(key, value) => self.tree([key, value]),
            Result { ok, err } => self.tree(ok.iter().chain(err)),
            Future(member) | Stream(member) => self.tree(member),
            Primitive(_) | Flags(_) | Enum(_) | Own(_) | Borrow(_) => 1.0,
        }
    }
}
