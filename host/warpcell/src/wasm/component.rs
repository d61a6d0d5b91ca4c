//! From a plugin's bytes to a component that is linked and ready to instantiate.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{self, AssertUnwindSafe};

use warpcell_core::{Policy, quoted};
use warpcell_device::{DiskCache, Result, ensure, error};
use wasmparser::{CanonicalFunction, ComponentInstance, Parser, Payload};
use wasmtime::component::Component;

use super::bindings::PluginPre;
use super::engine::Engine;
use super::guest::Guest;
use super::{checkpoints, compile_cost};

const OFFERED: &str = "a plugin may import only warpcell:gpu 1.x and, as a component, WASI 0.2";

/// Compiling inlines each instance, so instances inside instances would multiply.
const MAX_INNER_INSTANCES: usize = 16;
const MAX_NESTING: usize = 8;

/// A plugin that is compiled, and linked to the host's functions.
#[derive(Clone)]
pub(crate) struct Linked {
    pub(super) engine: &'static Engine,
    pub(super) component: PluginPre<Guest>,
}

impl Linked {
    pub fn compile(bytes: &[u8], policy: &Policy) -> Result<Self> {
        ensure!(!bytes.is_empty(), BadPlugin, "it is empty");
        ensure!(bytes.starts_with(b"\0asm"), BadPlugin, "it is not a WebAssembly binary");
        compile_cost::check(bytes, policy)?;
        let engine = Engine::get()?;
        // The encoder is written for a linker's output, and asserts what hostile bytes need not keep.
        let compiled = panic::catch_unwind(AssertUnwindSafe(|| link(engine, bytes)));
        let component = compiled.unwrap_or_else(|_| Err(error!(BadPlugin, "it is malformed")))?;
        Ok(Self { engine, component })
    }
}

/// Rises with each change to how a plugin is inspected or rewritten.
const REVISION: &[u8] = b"plugin 2";

#[expect(unsafe_code, reason = "machine code comes from the disk")]
fn load_or_translate(engine: &Engine, bytes: &[u8]) -> Result<Component> {
    let mut settings = DefaultHasher::new();
    engine.wasm.precompile_compatibility_hash().hash(&mut settings);
    let entry = DiskCache::shared()
        .map(|cache| cache.entry(&[REVISION, &settings.finish().to_le_bytes(), bytes]));
    // SAFETY: the cache gives exactly what `serialize` gave, from a folder that only this user can write.
    let load = |code: Vec<u8>| unsafe { Component::deserialize(&engine.wasm, code) }.ok();
    if let Some(component) = entry.as_ref().and_then(|entry| entry.load()).and_then(load) {
        return Ok(component);
    }
    let component = translate(engine, bytes)?;
    if let Some((entry, Ok(code))) = entry.map(|entry| (entry, component.serialize())) {
        entry.store(&code);
    }
    Ok(component)
}

fn translate(engine: &Engine, bytes: &[u8]) -> Result<Component> {
    inspect(bytes)?;
    let bytes =
        if Parser::is_component(bytes) { Cow::Borrowed(bytes) } else { wrap(bytes)?.into() };
    Component::new(&engine.wasm, checkpoints::add(&bytes)?)
        .map_err(|cause| error!(BadPlugin, "it is not valid WebAssembly: {cause:#}"))
}

fn link(engine: &Engine, bytes: &[u8]) -> Result<PluginPre<Guest>> {
    let component = load_or_translate(engine, bytes)?;
    let linked = (engine.linker.instantiate_pre(&component))
        .map_err(|cause| error!(BadPlugin, "{cause:#}; {OFFERED}"))?;
    PluginPre::new(linked)
        .map_err(|cause| error!(BadPlugin, "it is not a Warpcell plugin: {cause:#}"))
}

/// Makes a component of a core module, so that authors need only `cargo build`.
fn wrap(module: &[u8]) -> Result<Vec<u8>> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    let component = encoder.and_then(|mut encoder| encoder.encode());
    component.map_err(|cause| error!(BadPlugin, "it is not a Warpcell plugin: {cause:#}"))
}

/// Finds what the engine would accept and no quota could bound, and what it would explain poorly.
fn inspect(bytes: &[u8]) -> Result<()> {
    let damaged = |cause| error!(BadPlugin, "it is cut short or damaged: {cause}");
    let (mut depth, mut instances) = (0_usize, 0);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload.map_err(damaged)? {
            Payload::ImportSection(imports) if !Parser::is_component(bytes) => {
                for import in imports.into_imports() {
                    let wasmparser::Import { module, name, .. } = import.map_err(damaged)?;
                    let is_offered =
                        module.starts_with("warpcell:gpu/") || module.starts_with("wasi:");
                    ensure!(
                        is_offered,
                        BadPlugin,
                        "it imports {} from {}; {OFFERED}",
                        quoted(name),
                        quoted(module)
                    );
                }
            }
            Payload::Version { .. } => {
                depth += 1;
                ensure!(
                    depth <= MAX_NESTING,
                    BadPlugin,
                    "its components nest more than {MAX_NESTING} deep"
                );
            }
            Payload::End(_) => depth -= 1,
            Payload::ComponentInstanceSection(section) => {
                for instance in section {
                    if let ComponentInstance::Instantiate { .. } = instance.map_err(damaged)? {
                        instances += 1;
                        ensure!(
                            depth == 1 && instances <= MAX_INNER_INSTANCES,
                            BadPlugin,
                            "only its outermost component may instantiate others, and at most {MAX_INNER_INSTANCES}"
                        );
                    }
                }
            }
            Payload::ComponentCanonicalSection(functions) => {
                for function in functions {
                    // Their handles live in the engine's own tables, which have no limit to set.
                    let makes_handles =
                        matches!(function.map_err(damaged)?, CanonicalFunction::ResourceNew { .. });
                    ensure!(!makes_handles, BadPlugin, "it defines a resource type of its own");
                }
            }
            _ => {}
        }
    }
    Ok(())
}
