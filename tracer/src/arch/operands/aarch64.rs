//! The operands of arm64's static probes, such as `x0`, `[sp, 24]` and `[x1, w0, sxtw 2]`.

use super::terms::{
    Context, Offset, Refusal, UNKNOWN_FORM, UNKNOWN_REGISTER, displacement, number,
};

/// Returns D for the value of an operand that has so many bytes.
pub fn value(operand: &str, bytes: u32, context: &Context<'_>) -> Result<String, Refusal> {
    match operand.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(parts) => Ok(format!("__read_user({}, {bytes})", address(parts, context)?)),
        None => term(operand, context),
    }
}

/// Returns D for the address `BASE, OFFSET, SHIFT`, in which the later parts may be missing.
fn address(parts: &str, context: &Context<'_>) -> Result<String, Refusal> {
    match Vec::from_iter(parts.split(',').map(str::trim))[..] {
        [base] => register(base),
        [base, offset] => Ok(format!("{} + {}", register(base)?, term(offset, context)?)),
        [base, index, shift] => {
            let (extension, bits) = shift.split_once(' ').unwrap_or((shift, "0"));
            let bits = number(bits.trim_start_matches('#')).filter(|bits| (0..=4).contains(bits));
            let cast = match extension {
                "sxtw" => "(int64_t)(int32_t)",
                "uxtw" | "sxtx" | "lsl" => "(uint64_t)",
                _ => return Err(UNKNOWN_FORM),
            };
            let base = register(base)?;
            let index = register(index)?;
            Ok(format!("{base} + ({cast}{index} << {})", bits.ok_or(UNKNOWN_FORM)?))
        }
        _ => Err(UNKNOWN_FORM),
    }
}

/// Returns D for a register, a number, or the place of a symbol within its page.
fn term(text: &str, context: &Context<'_>) -> Result<String, Refusal> {
    let text = text.trim_start_matches('#');
    if let Some(symbol) = text.strip_prefix(":lo12:") {
        return Ok(format!("({} & 0xfff)", displacement(symbol, context)?.to_d()));
    }
    if text.starts_with(char::is_alphabetic) {
        return register(text);
    }
    match displacement(text, context)? {
        constant @ Offset::Number(_) => Ok(constant.to_d()),
        Offset::FromProbe(_) => Err(UNKNOWN_FORM),
    }
}

fn register(name: &str) -> Result<String, Refusal> {
    let (bits, number) = match name.split_at_checked(1) {
        Some(("x" | "w", "zr")) => return Ok("0UL".into()),
        Some(("s", "p")) => return Ok("(uint64_t)__context(R_SP)".into()),
        Some(("x", number)) => (64, number),
        Some(("w", number)) => (32, number),
        _ => return Err(UNKNOWN_REGISTER),
    };
    let number = number.parse::<u8>().ok().filter(|number| *number <= 30);
    Ok(format!("(uint{bits}_t)__context({})", number.ok_or(UNKNOWN_REGISTER)?))
}
