//! Where V8 keeps what. Most comes from the `v8dbg_` constants that it exports for debuggers.

use std::collections::BTreeMap;

use tracer_ebpf::runtimes::node::V8;

/// What the constants leave out.
struct Release {
    v8: [i32; 2],
    node: u32,
    /// It has the deoptimisation data, and the next word the positions.
    code_data: u64,
    bytecode_positions: u64,
    /// How many flags an entry of a table of source positions has below its code offset.
    position_flags: u32,
}

#[rustfmt::skip]
const RELEASES: &[Release] = &[
    Release { v8: [11, 3], node: 20, code_data: 16, bytecode_positions: 32, position_flags: 1 },
    Release { v8: [12, 4], node: 22, code_data: 8, bytecode_positions: 24, position_flags: 1 },
    Release { v8: [13, 6], node: 24, code_data: 8, bytecode_positions: 24, position_flags: 1 },
    Release { v8: [14, 6], node: 26, code_data: 8, bytecode_positions: 24, position_flags: 2 },
];

/// The fields that have the same offsets in all of those.
pub mod field {
    pub const ARRAY_LENGTH: u64 = 8;
    pub const ARRAY_DATA: u64 = 16;
    pub const CODE_START: u64 = 40;
    /// Up to Node 20, a function that is being debugged has its script only by way of this.
    pub const DEBUGGED_SCRIPT: u64 = 24;
    pub const EXTERNAL_STRING_DATA: u64 = 24;
    pub const SCOPE_FLAGS: u64 = 8;
    pub const SCRIPT_LINE_OFFSET: u64 = 24;
    pub const SCRIPT_ID: u64 = 64;
    pub const SHARED_DATA: u64 = 8;
    pub const WRAPPED_SHARED: u64 = 8;
}

/// What a file says of its V8.
#[derive(Default)]
#[cfg_attr(test, derive(Clone, serde::Serialize, serde::Deserialize))]
pub struct Description {
    pub version: [i32; 2],
    /// Without `v8dbg_`, and without the types that end the names of fields.
    pub constants: BTreeMap<String, i32>,
    /// By opcode, for each of the three widths of operands in turn.
    pub bytecode_sizes: Vec<u8>,
}

/// Offsets count from the start of an object.
pub struct Layout {
    pub walker: V8,
    pub types: Types,
    pub map_type: u64,
    pub string_length: u64,
    pub string_characters: u64,
    /// The first of the two words that refer to the parts of a string that is not flat.
    pub string_parts: u64,
    pub shared_scope: u64,
    pub shared_script: u64,
    pub shared_literal_id: u64,
    pub scope_local_count: u64,
    pub scope_variables: u64,
    pub script_name: u64,
    pub script_source: u64,
    pub code_header_bytes: u64,
    pub code_data: u64,
    pub code_flags: u64,
    pub code_size: u64,
    pub code_kind_mask: u32,
    pub baseline_kind: u32,
    pub bytecodes: u64,
    pub bytecode_positions: u64,
    pub bytecode_sizes: Vec<u8>,
    pub position_flags: u32,
    /// These three are indices in the deoptimisation data.
    pub literals: u64,
    pub optimised_function: u64,
    pub inlinings: u64,
    pub wasm_frame: u64,
}

/// The instance types of objects.
pub struct Types {
    pub first_nonstring: u16,
    pub byte_arrays: [u16; 2],
    pub bytecode_array: u16,
    pub code: u16,
    pub scope: u16,
    pub script: u16,
    pub shared: u16,
}

impl Description {
    /// Adds the constant of this symbol, whose `v8dbg_` has been taken off.
    pub fn add(&mut self, symbol: &str, value: i32) {
        let is_typed = symbol.starts_with("class_") || symbol.starts_with("type_");
        let parts = if symbol.starts_with("class_") { 2 } else { 1 };
        let end = symbol.match_indices("__").nth(parts - 1).filter(|_| is_typed);
        self.constants.insert(symbol[..end.map_or(symbol.len(), |(end, _)| end)].into(), value);
    }

    /// Returns the layout, or why there is none.
    pub fn layout(&self) -> Result<Layout, String> {
        let [major, minor] = self.version;
        let release = RELEASES.iter().find(|release| release.v8 == self.version);
        let release = release.ok_or_else(|| {
            let known: Vec<_> = RELEASES.iter().map(|release| release.node.to_string()).collect();
            format!(
                "it has V8 {major}.{minor}, and tracer knows those of Node {}",
                known.join(", ")
            )
        })?;
        // A constant can have had several names.
        let signed = |names: &str| {
            let value = names.split('|').find_map(|name| self.constants.get(name));
            let value = value.and_then(|value| i16::try_from(*value).ok());
            value.map(i64::from).ok_or_else(|| format!("it lacks the constant v8dbg_{names}"))
        };
        let get = |names: &str| signed(names).map(|value| u64::from(value as u16));
        let kind = |names: &str| signed(names).map(|value| value as u16);
        if get("TaggedSize")? != 8 || get("SmiShiftSize")? != 31 {
            return Err("it was built with compressed pointers".into());
        }
        let shared_script =
            get("class_SharedFunctionInfo__script|class_SharedFunctionInfo__script_or_debug_info")?;
        let shared_literal_id = get("class_SharedFunctionInfo__flags")? + 4;
        let bytecodes = get("class_BytecodeArray__data")?;
        let tagged = |offset: u64| offset as i64 - 1;
        let scope_slot = |name| get(name).map(|index| field::SCOPE_FLAGS + 8 * index);
        Ok(Layout {
            walker: V8 {
                marker_slot: signed("off_fp_context")?,
                function_slot: signed("off_fp_function")?,
                bytecode_array_slot: signed("off_fp_bytecode_array")?,
                bytecode_offset_slot: signed("off_fp_bytecode_offset")?,
                function_shared: tagged(get("class_JSFunction__shared")?),
                shared_script: tagged(shared_script),
                shared_literal_id: tagged(shared_literal_id),
                script_id: tagged(field::SCRIPT_ID),
                array_length: tagged(field::ARRAY_LENGTH),
                first_bytecode: tagged(bytecodes),
                regexp_frame: get("frametype_IrregexpFrame")?,
            },
            types: Types {
                first_nonstring: kind("FirstNonstringType")?,
                byte_arrays: [
                    kind("type_ByteArray")?,
                    kind("type_TrustedByteArray|type_ByteArray")?,
                ],
                bytecode_array: kind("type_BytecodeArray")?,
                code: kind("type_Code")?,
                scope: kind("type_ScopeInfo")?,
                script: kind("type_Script")?,
                shared: kind("type_SharedFunctionInfo")?,
            },
            map_type: get("class_Map__instance_type")?,
            string_length: get("class_String__length")?,
            string_characters: get("class_SeqOneByteString__chars")?,
            string_parts: get("class_ConsString__first")?,
            shared_scope: get("class_SharedFunctionInfo__name_or_scope_info")?,
            shared_script,
            shared_literal_id,
            scope_local_count: scope_slot("scopeinfo_idx_ncontextlocals")?,
            scope_variables: scope_slot("scopeinfo_idx_first_vars")?,
            script_name: get("class_Script__name")?,
            script_source: get("class_Script__source")?,
            code_header_bytes: get("class_InstructionStream__instruction_start")?,
            code_data: release.code_data,
            // Node 20 has no constants for these two.
            code_flags: get("class_Code__flags").unwrap_or(48),
            code_size: get("class_Code__instruction_size").unwrap_or(56),
            code_kind_mask: get("CodeKindFieldMask")? as u32,
            baseline_kind: get("CodeKindBaseline")? as u32,
            bytecodes,
            bytecode_positions: release.bytecode_positions,
            bytecode_sizes: self.bytecode_sizes.clone(),
            position_flags: release.position_flags,
            literals: get("DeoptimizationDataLiteralArrayIndex")?,
            optimised_function: get("DeoptimizationDataOptimizationIdIndex")? + 1,
            inlinings: get("DeoptimizationDataInliningPositionsIndex")?,
            wasm_frame: get("frametype_WasmFrame")?,
        })
    }
}
