//! The arguments of static probes: from the assembler's operands, such as `-4@8(%rbp)`, to D.
//!
//! The text is the target's, so only numbers that were worked out from it get into the D.

use super::{Cpu, aarch64, x86_64};

/// What an operand can ask for about a symbol, by what follows its name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reference {
    /// Nothing follows: its address in the file.
    Address,
    /// `@tpoff`: its distance from the thread pointer.
    FromThreadPointer,
    /// `@dtpoff`: its offset among the file's thread-local variables.
    InThreadBlock,
    /// `@gotoff`: its distance from the global offset table.
    FromOffsetTable,
    /// `@gotpcrel`: the address in the file of the word that has its address.
    Slot,
}

/// Why an operand cannot be read. It completes "an argument …".
pub type Refusal = &'static str;

pub(super) const UNKNOWN_FORM: Refusal = "in an unknown form";
pub(super) const UNKNOWN_REGISTER: Refusal = "in a register that probes are not given";

/// Where an operand is used.
pub struct Context<'a> {
    pub cpu: Cpu,
    /// The address of the probe in the file.
    pub address: u64,
    pub resolve: &'a dyn Fn(&str, Reference) -> Result<i64, Refusal>,
}

/// Returns a D expression for each of a probe's arguments. One that cannot be read is refused where
/// a script uses it.
pub fn arguments(operands: &str, context: &Context<'_>) -> Vec<String> {
    let translate = |operand: &String| {
        argument(operand, context).unwrap_or_else(|refusal| {
            let is_harmless = |character: &char| {
                character.is_ascii_alphanumeric() || "%@$#()[]+-*_.,: ".contains(*character)
            };
            let shown: String = operand.chars().filter(is_harmless).take(80).collect();
            format!("__unsupported(\"the argument {shown}, {refusal},\")")
        })
    };
    split(operands).iter().map(translate).collect()
}

/// An operand can have spaces in it. The next one begins at a size, where the operands have sizes.
fn split(operands: &str) -> Vec<String> {
    let has_sizes = split_size(operands.trim_start()).is_some();
    let mut all: Vec<String> = Vec::new();
    for word in operands.split_whitespace() {
        let is_rest = |last: &str| last.ends_with(',') || (has_sizes && split_size(word).is_none());
        match all.last_mut().filter(|last| is_rest(last)) {
            Some(last) => *last += &format!(" {word}"),
            None => all.push(word.into()),
        }
    }
    all
}

/// The size, which is negative for a signed type; whether the type is a float; and the rest.
fn split_size(operand: &str) -> Option<(i32, bool, &str)> {
    let (prefix, rest) = operand.split_once('@')?;
    let size = prefix.strip_suffix('f').unwrap_or(prefix).parse().ok()?;
    Some((size, prefix.ends_with('f'), rest))
}

fn argument(operand: &str, context: &Context<'_>) -> Result<String, Refusal> {
    let (size, is_float, operand) = split_size(operand).unwrap_or((-8, false, operand));
    let bytes = size.unsigned_abs();
    if ![1, 2, 4, 8].contains(&bytes) {
        return Err("of a size that D has no integer for");
    }
    let value = match context.cpu {
        Cpu::X86_64 => x86_64::operands::value(operand, bytes, context)?,
        Cpu::Arm64 => aarch64::operands::value(operand, bytes, context)?,
    };
    Ok(match (is_float, bytes) {
        (true, 4) => format!("*(float *)__address((uint32_t){value})"),
        (true, 8) => format!("*(double *)__address((uint64_t){value})"),
        _ => format!("({}int{}_t){value}", if size < 0 { "" } else { "u" }, 8 * bytes),
    })
}

/// A number, or an address in the file, which is known by its distance from the probe.
#[derive(Clone, Copy)]
pub(super) enum Offset {
    Number(i64),
    FromProbe(i64),
}

impl Offset {
    /// Returns it as an expression of D.
    pub fn to_d(self) -> String {
        match self {
            Self::Number(number) => format!("{number:#x}UL"),
            Self::FromProbe(distance) => format!("(__instruction + {distance:#x}UL)"),
        }
    }
}

/// Adds up numbers and symbols, as in `8+table` or `table+8`.
pub(super) fn displacement(text: &str, context: &Context<'_>) -> Result<Offset, Refusal> {
    let mut sum = 0i64;
    let mut addresses = 0;
    let signed = text.replace('-', "+-").replace(['(', ')'], "");
    for term in signed.split('+').map(str::trim).filter(|term| !term.is_empty()) {
        let (sign, term) = term.strip_prefix('-').map_or((1, term), |rest| (-1, rest));
        let value = match number(term) {
            Some(value) => value,
            None => {
                let (name, reference) = symbol(term).ok_or(UNKNOWN_FORM)?;
                if matches!(reference, Reference::Address | Reference::Slot) {
                    addresses += sign;
                }
                (context.resolve)(name, reference)?
            }
        };
        sum = sum.wrapping_add(value.wrapping_mul(sign));
    }
    match addresses {
        0 => Ok(Offset::Number(sum)),
        1 => Ok(Offset::FromProbe(sum.wrapping_sub_unsigned(context.address))),
        _ => Err(UNKNOWN_FORM),
    }
}

/// Reads a number as an assembler does.
pub(super) fn number(text: &str) -> Option<i64> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().map(u64::cast_signed)
}

fn symbol(term: &str) -> Option<(&str, Reference)> {
    let (name, modifier) = term.split_once('@').unwrap_or((term, ""));
    let reference = match &*modifier.to_ascii_lowercase() {
        "" => Reference::Address,
        "tpoff" => Reference::FromThreadPointer,
        "dtpoff" => Reference::InThreadBlock,
        "gotoff" => Reference::FromOffsetTable,
        "gotpcrel" => Reference::Slot,
        _ => return None,
    };
    let is_name = name.chars().all(|letter| letter.is_alphanumeric() || "_.$".contains(letter));
    is_name.then_some((name, reference))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translate(operands: &str) -> Vec<String> {
        let resolve = |name: &str, _| if name == "known" { Ok(0x4000) } else { Err("not there") };
        arguments(operands, &Context { cpu: Cpu::X86_64, address: 0x1000, resolve: &resolve })
    }

    #[test]
    fn spaces_within_an_operand_do_not_shift_the_later_ones() {
        assert_eq!(translate("4@(%rax, %rbx, 2) 8@$1"), translate("4@(%rax,%rbx,2) 8@$1"));
        let [in_intel_syntax, next] = &translate("-4@DWORD PTR [rbp-4] 8@%rdi")[..] else {
            panic!()
        };
        assert!(in_intel_syntax.starts_with("__unsupported"));
        assert_eq!(*next, translate("8@%rdi")[0]);
    }

    #[test]
    fn what_cannot_be_read_is_named_and_stays_within_its_string() {
        let unreadable = [
            "8@other(%rip)",
            "8f@%xmm0",
            "16@(%rax)",
            "4@5",
            "8@16(%rip)",
            "8@$exit(1)",
            "8@\"),x(\"\\",
        ];
        for operand in unreadable {
            let [text] = &translate(operand)[..] else { panic!("{operand}") };
            let message =
                text.strip_prefix("__unsupported(\"").unwrap().strip_suffix("\")").unwrap();
            assert!(!message.contains(['"', '\\']), "{message}");
            assert!(message.contains(&operand.replace(['"', '\\'], "")), "{message}");
        }
    }
}
