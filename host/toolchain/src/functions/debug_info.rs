//! Reads the signatures of functions from DWARF.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;

use addr2line::gimli::{self, AttributeValue, Dwarf, EndianSlice, LittleEndian, Result, UnitRef};

use super::{Function, Parameter, Scalar, Shape, Type};

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

/// A type that is nested deeper than this is not looked into. A struct that points to its own kind has no end.
const MAX_DEPTH: u32 = 32;

const POINTER: Scalar = Scalar { dtype: "u64", bytes: 8, c_type: "unsigned long" };

/// The structs of CUDA's headers that stand for a dtype.
const SMALL_FLOATS: [(&str, &str); 4] = [
    ("__half", "f16"),
    ("__nv_bfloat16", "bf16"),
    ("__nv_fp8_e4m3", "f8e4m3"),
    ("__nv_fp8_e5m2", "f8e5m2"),
];

/// Those of the named functions that an object's sections describe.
pub(super) fn describe(
    sections: &HashMap<&str, &[u8]>,
    mut names: HashSet<&str>,
) -> Result<Vec<Function>> {
    let Ok(dwarf) = Dwarf::load(|section| {
        let bytes = sections.get(section.name()).copied().unwrap_or_default();
        Ok::<_, Infallible>(EndianSlice::new(bytes, LittleEndian))
    });
    let (mut functions, mut headers) = (Vec::new(), dwarf.units());
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let (unit, mut entries) = (Unit(unit.unit_ref(&dwarf)), unit.entries());
        while let Some(entry) = entries.next_dfs()? {
            // An overload or a method may have the same name, and is told by its mangled one.
            let others =
                [gimli::DW_AT_declaration, gimli::DW_AT_linkage_name, gimli::DW_AT_specification];
            let is_plain_definition = entry.tag() == gimli::DW_TAG_subprogram
                && entry.has_attr(gimli::DW_AT_external)
                && !others.into_iter().any(|attribute| entry.has_attr(attribute));
            if is_plain_definition && names.remove(&*unit.name(entry)?) {
                functions.push(unit.function(entry)?);
            }
        }
    }
    Ok(functions)
}

fn number(entry: &Entry<'_>, attribute: gimli::DwAt) -> Option<u64> {
    entry.attr(attribute)?.udata_value()
}

fn scalar(base_type: &Entry<'_>) -> Option<Scalar> {
    use gimli::*;
    let AttributeValue::Encoding(encoding) = base_type.attr_value(DW_AT_encoding)? else {
        return None;
    };
    let bytes = number(base_type, DW_AT_byte_size)?;
    let is_signed = [DW_ATE_signed, DW_ATE_signed_char].contains(&encoding);
    let is_unsigned = [DW_ATE_unsigned, DW_ATE_unsigned_char, DW_ATE_UTF].contains(&encoding);
    let (dtype, c_type) = match bytes {
        1 if encoding == DW_ATE_boolean => ("bool", "_Bool"),
        4 if encoding == DW_ATE_float => ("f32", "float"),
        8 if encoding == DW_ATE_float => ("f64", "double"),
        1 if is_signed => ("i8", "signed char"),
        2 if is_signed => ("i16", "short"),
        4 if is_signed => ("i32", "int"),
        8 if is_signed => ("i64", "long"),
        1 if is_unsigned => ("u8", "unsigned char"),
        2 if is_unsigned => ("u16", "unsigned short"),
        4 if is_unsigned => ("u32", "unsigned"),
        8 if is_unsigned => ("u64", "unsigned long"),
        _ => return None,
    };
    Some(Scalar { dtype, bytes, c_type })
}

struct Unit<'unit, 'a>(UnitRef<'unit, Reader<'a>>);

impl<'a> Unit<'_, 'a> {
    fn name(&self, entry: &Entry<'a>) -> Result<String> {
        let Some(name) = entry.attr_value(gimli::DW_AT_name) else { return Ok(String::new()) };
        Ok(String::from_utf8_lossy(self.0.attr_string(name)?.slice()).into_owned())
    }

    fn children(&self, parent: &Entry<'a>) -> Result<Vec<Entry<'a>>> {
        let mut tree = self.0.entries_tree(Some(parent.offset()))?;
        let (mut nodes, mut children) = (tree.root()?.children(), Vec::new());
        while let Some(node) = nodes.next()? {
            children.push(node.entry().clone());
        }
        Ok(children)
    }

    fn function(&self, entry: &Entry<'a>) -> Result<Function> {
        let children = self.children(entry)?;
        let parameters = (children.iter().filter(|it| it.tag() == gimli::DW_TAG_formal_parameter))
            .map(|it| Ok(Parameter { name: self.name(it)?, ty: self.type_of(it, 0)? }));
        Ok(Function {
            name: self.name(entry)?,
            result: self.type_of(entry, 0)?,
            parameters: parameters.collect::<Result<_>>()?,
            is_variadic: children.iter().any(|it| it.tag() == gimli::DW_TAG_unspecified_parameters),
        })
    }

    /// The type of a parameter, a member or a result; or the one that another type is made from.
    fn type_of(&self, owner: &Entry<'a>, depth: u32) -> Result<Type> {
        let plain = |spelling: String, shape| Type { spelling, is_const: false, shape };
        let entry = match owner.attr_value(gimli::DW_AT_type) {
            None => return Ok(plain("void".into(), Shape::Void)),
            Some(AttributeValue::UnitRef(offset)) if depth < MAX_DEPTH => self.0.entry(offset)?,
            Some(_) => return Ok(plain("...".into(), Shape::Other)),
        };
        let (name, inner) = (self.name(&entry)?, || self.type_of(&entry, depth + 1));
        let pointer = |sign| {
            inner().map(|to| plain(format!("{}{sign}", to.spelling), Shape::Pointer(Box::new(to))))
        };
        Ok(match entry.tag() {
            gimli::DW_TAG_base_type => {
                plain(name, scalar(&entry).map_or(Shape::Other, Shape::Scalar))
            }
            gimli::DW_TAG_typedef | gimli::DW_TAG_enumeration_type => {
                Type { spelling: name, ..inner()? }
            }
            gimli::DW_TAG_volatile_type | gimli::DW_TAG_restrict_type => inner()?,
            gimli::DW_TAG_const_type => match inner()? {
                pointer @ Type { shape: Shape::Pointer(_), .. } => {
                    Type { is_const: true, ..pointer }
                }
                Type { spelling, shape, .. } => {
                    Type { spelling: format!("const {spelling}"), is_const: true, shape }
                }
            },
            gimli::DW_TAG_pointer_type => pointer("*")?,
            gimli::DW_TAG_reference_type => pointer("&")?,
            gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type => {
                let dtype = SMALL_FLOATS.iter().find(|(known, _)| *known == name).map(|it| it.1);
                let shape = match number(&entry, gimli::DW_AT_byte_size) {
                    // Wasm passes nothing for an empty struct.
                    Some(bytes) if !self.members(&entry)?.is_empty() || bytes > 1 => {
                        Shape::Struct {
                            bytes,
                            dtype,
                            passed_as: self.only_scalar(&entry, bytes, depth)?,
                        }
                    }
                    _ => Shape::Other,
                };
                plain(name, shape)
            }
            // An array of one element is passed as that element, inside a struct.
            gimli::DW_TAG_array_type => {
                let extents = self.children(&entry)?;
                let is_one = extents.iter().all(|it| number(it, gimli::DW_AT_count) == Some(1));
                let Type { spelling, is_const, shape } = inner()?;
                let shape = if is_one { shape } else { Shape::Other };
                Type { spelling: spelling + "[]", is_const, shape }
            }
            _ => plain("...".into(), Shape::Other),
        })
    }

    /// A struct's bases and data members.
    fn members(&self, record: &Entry<'a>) -> Result<Vec<Entry<'a>>> {
        let mut members = self.children(record)?;
        members.retain(|it| {
            [gimli::DW_TAG_member, gimli::DW_TAG_inheritance].contains(&it.tag())
                && !it.has_attr(gimli::DW_AT_declaration)
        });
        Ok(members)
    }

    /// The scalar that fills a struct and is all that it has, if the struct can be copied by its bytes.
    fn only_scalar(&self, record: &Entry<'a>, bytes: u64, depth: u32) -> Result<Option<Scalar>> {
        let by_reference = AttributeValue::CallingConvention(gimli::DW_CC_pass_by_reference);
        if bytes > 8 || record.attr_value(gimli::DW_AT_calling_convention) == Some(by_reference) {
            return Ok(None);
        }
        let [member] = &self.members(record)?[..] else { return Ok(None) };
        let scalar = match self.type_of(member, depth + 1)?.shape {
            Shape::Scalar(scalar) => Some(scalar),
            Shape::Pointer(_) => Some(POINTER),
            Shape::Struct { passed_as, .. } => passed_as,
            Shape::Void | Shape::Other => None,
        };
        Ok(scalar.filter(|scalar| scalar.bytes == bytes))
    }
}
