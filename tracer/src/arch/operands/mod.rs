//! The arguments of static probes: from the assembler's operands, such as `-4@8(%rbp)`, to D.
//!
//! The text is the target's, so only numbers that were worked out from it get into the D.

mod aarch64;
mod terms;
mod x86_64;

pub use self::terms::{Context, Reference, Refusal};
use super::Cpu;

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
        Cpu::X86_64 => x86_64::value(operand, bytes, context)?,
        Cpu::Arm64 => aarch64::value(operand, bytes, context)?,
    };
    Ok(match (is_float, bytes) {
        (true, 4) => format!("*(float *)__address((uint32_t){value})"),
        (true, 8) => format!("*(double *)__address((uint64_t){value})"),
        _ => format!("({}int{}_t){value}", if size < 0 { "" } else { "u" }, 8 * bytes),
    })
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
