//! The operands of x86-64's static probes, in AT&T's syntax.

use super::terms::{
    Context, Offset, Refusal, UNKNOWN_FORM, UNKNOWN_REGISTER, displacement, number,
};

/// In the order of `struct pt_regs`, each with its names for 8, 4, 2 and 1 bytes.
const REGISTERS: [&str; 20] = [
    "r15 r15d r15w r15b",
    "r14 r14d r14w r14b",
    "r13 r13d r13w r13b",
    "r12 r12d r12w r12b",
    "rbp ebp bp bpl",
    "rbx ebx bx bl",
    "r11 r11d r11w r11b",
    "r10 r10d r10w r10b",
    "r9 r9d r9w r9b",
    "r8 r8d r8w r8b",
    "rax eax ax al",
    "rcx ecx cx cl",
    "rdx edx dx dl",
    "rsi esi si sil",
    "rdi edi di dil",
    "",
    "",
    "",
    "",
    "rsp esp sp spl",
];

/// Returns D for the value of an operand that has so many bytes.
pub fn value(operand: &str, bytes: u32, context: &Context<'_>) -> Result<String, Refusal> {
    if let Some(constant) = operand.strip_prefix('$') {
        Ok(displacement(constant, context)?.to_d())
    } else if operand.starts_with('%') && !operand.contains(':') {
        register(operand)
    } else {
        Ok(format!("__read_user({}, {bytes})", address(operand, context)?))
    }
}

fn register(name: &str) -> Result<String, Refusal> {
    let name = name.trim().strip_prefix('%').ok_or(UNKNOWN_FORM)?;
    if let letter @ ("ah" | "bh" | "ch" | "dh") = name {
        return Ok(format!("({} >> 8)", register(&format!("%{}x", &letter[..1]))?));
    }
    let read = |(index, names): (usize, &&str)| {
        let bits = 64 >> names.split_whitespace().position(|known| known == name)?;
        Some(format!("(uint{bits}_t)__context({index})"))
    };
    REGISTERS.iter().enumerate().find_map(read).ok_or(UNKNOWN_REGISTER)
}

/// Returns D for the address `%SEGMENT:DISPLACEMENT(BASE,INDEX,SCALE)`, in which any part may be
/// missing.
fn address(operand: &str, context: &Context<'_>) -> Result<String, Refusal> {
    let (segment, operand) = match operand.split_once(':') {
        Some(("%fs", rest)) => (Some("uregs[R_FS]"), rest),
        Some(("%gs", rest)) => (Some("uregs[R_GS]"), rest),
        Some(_) => return Err(UNKNOWN_FORM),
        None => (None, operand),
    };
    let parts = operand.strip_suffix(')').and_then(|rest| rest.rsplit_once('('));
    let (offset, registers) = parts.unwrap_or((operand, ""));
    let offset = displacement(offset, context)?;
    let mut registers = registers.split(',').map(str::trim);
    let [base, index, scale] = [(); 3].map(|()| registers.next().unwrap_or_default());
    // A bare number is an address here but a constant in Intel's syntax, and one from %rip says
    // nothing.
    let is_bare = base.is_empty() && index.is_empty() && segment.is_none();
    if (is_bare || base == "%rip") && matches!(offset, Offset::Number(_)) {
        return Err(UNKNOWN_FORM);
    }
    let mut terms = vec![offset.to_d()];
    terms.extend(segment.map(String::from));
    if !["", "%rip"].contains(&base) {
        terms.push(register(base)?);
    }
    if !index.is_empty() {
        let scale = if scale.is_empty() { 1 } else { number(scale).ok_or(UNKNOWN_FORM)? };
        terms.push(format!("{} * {scale}L", register(index)?));
    }
    Ok(terms.join(" + "))
}
