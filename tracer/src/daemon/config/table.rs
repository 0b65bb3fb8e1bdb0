//! Taking values out of TOML, with complaints that give the place and a hint.

use std::fmt::Display;
use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Problem {
    /// Where the problem is in the text, in bytes.
    pub place: Range<usize>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Problem>;

/// Returns a hint for a word that is none of `known`: the most similar one, or else all of them.
pub fn suggestion(word: &str, known: &[&str]) -> String {
    let likeness =
        |candidate: &&str| (strsim::jaro_winkler(&word.to_lowercase(), candidate) * 1000.0) as u32;
    match known.iter().copied().max_by_key(likeness).filter(|best| likeness(best) > 800) {
        Some(best) => format!("did you mean `{best}`?"),
        None => format!("expected one of: {}", known.join(", ")),
    }
}

#[derive(Clone, Copy)]
pub struct Table<'a>(&'a DeTable<'a>);

impl<'a> Table<'a> {
    /// Wraps a table, and refuses any key that is not in `keys`. For one that is in `elsewhere`,
    /// the message says that it belongs at the top of the file.
    pub fn new(table: &'a DeTable<'a>, keys: &[&str], elsewhere: &[&str]) -> Result<Self> {
        let Some(key) = table.keys().find(|key| !keys.contains(&&**key.get_ref())) else {
            return Ok(Self(table));
        };
        let name = &**key.get_ref();
        let hint = match elsewhere.contains(&name) {
            true => "move it above the first heading in brackets".into(),
            false => suggestion(name, keys),
        };
        Err(Problem { place: key.span(), message: format!("unknown key `{name}`; {hint}") })
    }

    /// Returns the value of `key`, or `None` if the table does not set it.
    pub fn get(self, key: &'static str) -> Option<Value<'a>> {
        self.0.get(key).map(|value| Value { key, value })
    }

    /// Parses the value of `key`, or returns `None` if the table does not set it.
    pub fn parse<T, E: Display>(
        self,
        key: &'static str,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<Option<T>> {
        self.get(key).map(|value| value.parse(parse)).transpose()
    }

    /// Parses each item in the list at `key`. One value stands for a list of one, and a missing key
    /// for an empty list.
    pub fn parse_each<T, E: Display, C: FromIterator<T>>(
        self,
        key: &'static str,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<C> {
        self.get(key)
            .into_iter()
            .flat_map(Value::items)
            .map(|element| element.parse(&parse))
            .collect()
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    key: &'static str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    /// Returns where the value begins in the text, in bytes.
    pub fn offset(self) -> usize {
        self.value.span().start
    }

    /// Makes an error that points at this value.
    pub fn problem(self, message: impl Display) -> Problem {
        Problem { place: self.value.span(), message: message.to_string() }
    }

    /// Returns the elements of an array, or else this value alone.
    pub fn items(self) -> Vec<Self> {
        match self.value.get_ref() {
            DeValue::Array(items) => items.iter().map(|value| Self { value, ..self }).collect(),
            _ => vec![self],
        }
    }

    /// Returns whether it is a table.
    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// Returns this value as a table, whose keys are checked as by [`Table::new`].
    pub fn table(self, keys: &[&str], elsewhere: &[&str]) -> Result<Table<'a>> {
        let key = self.key;
        let heading = if key == "group" { "[[group]]".into() } else { format!("[{key}]") };
        let table = self.value.get_ref().as_table();
        let complaint =
            || self.problem(format!("`{key}` must be a table; write {heading} above its keys"));
        Table::new(table.ok_or_else(complaint)?, keys, elsewhere)
    }

    /// Passes the value's text to `parse`, and names the key in any error. Numbers and words read
    /// the same with quotes and without.
    pub fn parse<T, E: Display>(
        self,
        parse: impl Fn(&str) -> std::result::Result<T, E>,
    ) -> Result<T> {
        let key = self.key;
        let text = match self.value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(word) => word.to_string(),
            other => {
                let found = other.type_str();
                return Err(self.problem(format!(
                    "`{key}` takes one value in quotes, but its type here is \
                        {found}"
                )));
            }
        };
        parse(&text).map_err(|hint| self.problem(format!("`{key}` cannot be \"{text}\": {hint}")))
    }
}
