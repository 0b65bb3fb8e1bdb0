//! The layout of the report on calls.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};

use super::{FunctionStats, Functions};

type Column = fn(&FunctionStats) -> u64;

/// The title, the heading of the values, the values, their divisor, and whether they add up.
const TABLES: [(&str, &str, Column, u64, bool); 3] = [
    ("Count", "COUNT", |row| row.calls, 1, true),
    ("Exclusive function on-CPU times (us)", "TOTAL", |row| row.exclusive_ns, 1000, true),
    ("Inclusive function on-CPU times (us)", "TOTAL", |row| row.inclusive_ns, 1000, false),
];

/// Writes the tables of calls, exclusive time and inclusive time, each with the largest last.
pub(super) fn write_tables(out: &mut dyn Write, rows: &Functions) -> io::Result<()> {
    let keys = keys(&rows.all);
    for (title, heading, column, divisor, adds_up) in TABLES {
        let mut line =
            |file: &str, kind, name: &str, value: &dyn std::fmt::Display, before: &str| {
                writeln!(out, "{before}   {file:20} {kind:10} {name:32} {value:>8}")
            };
        line("FILE", "TYPE", "NAME", &heading, &format!("\n{title},\n"))?;
        let mut sorted: Vec<_> =
            rows.all.iter().map(|row| column(row) / divisor).zip(&keys).collect();
        sorted.sort();
        for (value, (file, name)) in &sorted[sorted.len().saturating_sub(rows.top)..] {
            line(file, "func", name, value, "")?;
        }
        if adds_up {
            line("-", "total", "-", &(rows.all.iter().map(column).sum::<u64>() / divisor), "")?;
        }
    }
    Ok(())
}

/// For each row, the shortest FILE and NAME that no other row has.
fn keys(rows: &[FunctionStats]) -> Vec<(&str, String)> {
    let endings = |path| {
        let after_slashes =
            str::rmatch_indices(path, '/').map(move |(slash, _)| &path[slash + 1..]);
        after_slashes.chain([path])
    };
    let mut files_ending = HashMap::<_, u32>::new();
    let mut functions_named = HashMap::<_, u32>::new();
    let mut functions_at = HashMap::<_, u32>::new();
    for file in rows.iter().map(|row| &*row.function.file).collect::<BTreeSet<_>>() {
        endings(file).for_each(|ending| *files_ending.entry(ending).or_default() += 1);
    }
    for FunctionStats { function, .. } in rows {
        *functions_named.entry((&function.file, &function.name)).or_default() += 1;
        *functions_at.entry((&function.file, &function.name, function.line)).or_default() += 1;
    }
    let keys = rows.iter().map(|FunctionStats { function, .. }| {
        let file = endings(&function.file)
            .find(|ending| files_ending[ending] == 1)
            .unwrap_or(&function.file);
        match functions_named[&(&function.file, &function.name)] {
            1 => (file, function.name.to_string()),
            // Code that is generated can have several functions of one name on one line.
            _ if functions_at[&(&function.file, &function.name, function.line)] > 1 => {
                (file, format!("{}:{}", function.full_name(), function.line))
            }
            _ => (file, format!("{}:{}", function.name, function.line)),
        }
    });
    keys.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::function::Function;

    fn row(
        file: &str,
        name: &str,
        line: u32,
        [calls, exclusive_ns, inclusive_ns]: [u64; 3],
    ) -> FunctionStats {
        FunctionStats {
            function: Function { file: file.into(), name: name.into(), line, qualname: None },
            calls,
            exclusive_ns,
            inclusive_ns,
        }
    }

    #[test]
    fn the_layout_is_the_documented_one() {
        let all = vec![
            row("/srv/app.py", "fib", 3, [1973, 410_000, 410_000]),
            row("/srv/app.py", "main", 9, [1, 12_000, 422_000]),
        ];
        let mut out = Vec::new();
        write_tables(&mut out, &Functions { all, top: usize::MAX }).unwrap();
        let expected = "
Count,
   FILE                 TYPE       NAME                                COUNT
   app.py               func       main                                    1
   app.py               func       fib                                  1973
   -                    total      -                                    1974

Exclusive function on-CPU times (us),
   FILE                 TYPE       NAME                                TOTAL
   app.py               func       main                                   12
   app.py               func       fib                                   410
   -                    total      -                                     422

Inclusive function on-CPU times (us),
   FILE                 TYPE       NAME                                TOTAL
   app.py               func       fib                                   410
   app.py               func       main                                  422
";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn keys_grow_only_as_far_as_they_must() {
        let rows = [
            ("/x/a/util.py", "f", 1),
            ("/x/b/util.py", "f", 1),
            ("/x/b/util.py", "f", 7),
            ("/x/app.py", "f", 1),
        ];
        let rows = rows.map(|(file, name, line)| row(file, name, line, [0; 3]));
        let keys: Vec<_> =
            keys(&rows).iter().map(|(file, name)| format!("{file} {name}")).collect();
        assert_eq!(keys, ["a/util.py f", "b/util.py f:1", "b/util.py f:7", "app.py f"]);
    }
}
