//! A graph in Graphviz's DOT language, with each inner graph as a cluster.

use std::fmt::{self, Write};

use warpcell_device::{Result, error};

use super::{Graph, Node};
use crate::Size;
use crate::work::Subject;

const MAX_BYTES: usize = 16 << 20;
const MAX_NAME_CHARACTERS: usize = 80;
const MAX_LISTED_BUFFERS: usize = 4;

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_BYTES { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}

impl Graph {
    pub fn to_dot(&self) -> Result<String> {
        let mut out = Bounded(format!("digraph graph_{} {{\n  node [shape=box];\n", self.id()));
        let written = write_nodes(&self.0.content.lock().nodes, "n", 1, &mut out);
        let too_long = |_| {
            error!(QuotaExceeded, "the text would pass the limit of {}", Size(MAX_BYTES as u64))
        };
        written.map(|()| out.0 + "}\n").map_err(too_long)
    }
}

/// A graph may be nested twice, so a name is the path to its node.
fn write_nodes(nodes: &[Node], path: &str, depth: usize, out: &mut Bounded) -> fmt::Result {
    let indent = "  ".repeat(depth);
    for node in nodes {
        let name = format!("{path}{}", node.id);
        writeln!(out, "{indent}{name} [label=\"{}\"];", label(node))?;
        for at in &node.after {
            writeln!(out, "{indent}{path}{} -> {name};", nodes[*at as usize].id)?;
        }
        for (index, body) in node.work.bodies().iter().enumerate() {
            writeln!(out, "{indent}subgraph cluster_{name}_{index} {{")?;
            writeln!(out, "{indent}  label=\"body {index} of node {}\";", node.id)?;
            write_nodes(&body.nodes, &format!("{name}_{index}_"), depth + 1, out)?;
            writeln!(out, "{indent}}}")?;
        }
    }
    Ok(())
}

fn label(node: &Node) -> String {
    let mut rows = vec![format!("{}: {}", node.id, node.work.kind())];
    match &node.work.subject {
        Subject::Kernel(kernel) => rows.push(escape(kernel.name())),
        Subject::Record(event) | Subject::Wait(event) => rows.push(format!("event {}", event.id())),
        _ => {}
    }
    for buffer in node.work.named_buffers().iter().take(MAX_LISTED_BUFFERS) {
        rows.push(format!("{}, {} B", escape(&buffer.allocation.label.to_string()), buffer.size()));
    }
    rows.join("\\n")
}

/// Keeps a plugin's text inside its quotes, and out of DOT's escapes and entities.
fn escape(text: &str) -> String {
    let character = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".into(),
        c if c.is_ascii_graphic() || c.is_alphanumeric() || c == ' ' => c.into(),
        _ => char::REPLACEMENT_CHARACTER.into(),
    };
    text.chars().take(MAX_NAME_CHARACTERS).map(character).collect()
}
