//! Assigning 0 removes an element of an array. Where that does harm, each integer is kept as twice
//! itself plus one, which is never 0; an element that was never set still reads as 0.

/// Rewrites a statement or a predicate so that it never stores 0 in one of `arrays`. These are the
/// names of the arrays of integers, each with its `[`.
pub fn without_removals(code: &str, arrays: &[String]) -> String {
    match element(code, arrays)
        .filter(|(before, _, after)| before.is_empty() && after.starts_with(" = "))
    {
        Some((_, target, after)) => format!("{target} = ({}) * 2 + 1", reads(&after[3..], arrays)),
        None => reads(code, arrays),
    }
}

fn reads(code: &str, arrays: &[String]) -> String {
    element(code, arrays).map_or(code.into(), |(before, element, after)| {
        format!("{before}({element} >> 1){}", reads(after, arrays))
    })
}

/// Splits `code` at its first array element: what comes before, the element with its key rewritten,
/// and what follows.
fn element<'a>(code: &'a str, arrays: &[String]) -> Option<(&'a str, String, &'a str)> {
    let (start, name) = arrays.iter().filter_map(|name| Some((code.find(name)?, name))).min()?;
    let rest = &code[start + name.len()..];
    let mut depth = 1;
    let end = rest.find(|character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        depth == 0
    })?;
    Some((&code[..start], format!("{name}{}]", reads(&rest[..end], arrays)), &rest[end + 1..]))
}

#[test]
fn keys_and_values_are_both_rewritten() {
    let rewritten = without_removals("a[b[1]] = a[2] + c[3]", &["a[".into(), "b[".into()]);
    assert_eq!(rewritten, "a[(b[1] >> 1)] = ((a[2] >> 1) + c[3]) * 2 + 1");
}
