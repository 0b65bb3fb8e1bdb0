//! The numbers and the symbols in an operand, which every CPU's assembler writes alike.

use crate::arch::Cpu;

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

pub const UNKNOWN_FORM: Refusal = "in an unknown form";
pub const UNKNOWN_REGISTER: Refusal = "in a register that probes are not given";

/// Where an operand is used.
pub struct Context<'a> {
    pub cpu: Cpu,
    /// The address of the probe in the file.
    pub address: u64,
    pub resolve: &'a dyn Fn(&str, Reference) -> Result<i64, Refusal>,
}

/// A number, or an address in the file, which is known by its distance from the probe.
#[derive(Clone, Copy)]
pub enum Offset {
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
pub fn displacement(text: &str, context: &Context<'_>) -> Result<Offset, Refusal> {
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
pub fn number(text: &str) -> Option<i64> {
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
