//! Declared tables: the one form in which counts pass from a source to reports, recordings and
//! metrics.

use std::any::Any;
use std::cmp::Reverse;
use std::hash::Hash;

use indexmap::IndexSet;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::task::Task;

/// How the values of two slices combine.
#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    Sum,
    Max,
}

/// Whose row it is.
#[derive(Clone, Copy)]
pub enum Owner {
    Process(Task),
    /// By its serial number.
    Thread(u64),
    /// Whichever processes have the name that the stack with this number has.
    Stack(u32),
    Group,
}

/// A table is declared by the type of its key. Recordings hold its name, the JSON of its keys and
/// the order of its columns, so those stay as they were released. Columns can be added at the end.
pub trait Table: Clone + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static {
    const NAME: &'static str;
    const COLUMNS: &'static [Column];
    /// Its keys have numbers of stacks, which [`Self::renumber_stacks`] changes.
    const HAS_STACKS: bool = false;
    /// Its rows say how things stand at the end of a slice, so those of a later slice replace them.
    const IS_SNAPSHOT: bool = false;

    /// Gives the stacks in a key other numbers. One that gets `None` is left out.
    fn renumber_stacks(&mut self, _number: &mut dyn FnMut(u32) -> Option<u32>) {}

    /// Says whose row it is.
    fn owner(&self) -> Owner {
        Owner::Group
    }

    /// Refuses a key, from a file, that no source could have made.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }
}

/// A table for those who learn of it by its name.
#[derive(Clone, Copy)]
pub struct Declaration {
    name: &'static str,
    is_snapshot: bool,
    new: fn() -> Box<dyn AnyRows>,
}

impl Declaration {
    /// Declares the table whose key is `T`.
    pub const fn of<T: Table>() -> Self {
        Self { name: T::NAME, is_snapshot: T::IS_SNAPSHOT, new: || Box::new(Rows::<T>::new()) }
    }
}

/// Rows keep the order in which they came. A value is signed, because time that was counted in one
/// row can move to another when more is known of it.
struct Rows<T> {
    keys: IndexSet<T, foldhash::fast::RandomState>,
    values: Vec<i64>,
}

impl<T: Table> Rows<T> {
    fn new() -> Self {
        Self { keys: IndexSet::default(), values: Vec::new() }
    }

    fn place_of(&mut self, key: T) -> usize {
        let (row, _) = self.keys.insert_full(key);
        self.values.resize(self.keys.len() * T::COLUMNS.len(), 0);
        row
    }

    fn iter(&self) -> impl Iterator<Item = (&T, &[i64])> {
        let rows = self.keys.iter().zip(self.values.chunks(T::COLUMNS.len()));
        rows.filter(|(_, values)| values.iter().any(|value| *value != 0))
    }
}

trait AnyRows: Any + Send + Sync {
    fn declaration(&self) -> Declaration;
    fn define(&mut self, key: Value) -> Result<usize, String>;
    fn add_at(&mut self, row: usize, values: &[i64]);
    /// `other` is the same table.
    fn add_all(&mut self, other: &dyn AnyRows, is_subtracted: bool);
    fn owners(&self) -> Box<dyn Iterator<Item = Owner> + '_>;
    fn select(&self, is_chosen: &dyn Fn(Owner) -> bool) -> Box<dyn AnyRows>;
    fn row_count(&self) -> usize;
    fn keep_largest(&mut self, rows: usize) -> usize;
    fn export(&self) -> Box<dyn Iterator<Item = (String, &[i64])> + '_>;
    fn values(&self) -> &[i64];
    fn values_mut(&mut self) -> &mut [i64];
    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>);
}

impl<T: Table> AnyRows for Rows<T> {
    fn declaration(&self) -> Declaration {
        Declaration::of::<T>()
    }

    fn define(&mut self, key: Value) -> Result<usize, String> {
        let key = T::deserialize(key).map_err(|error| error.to_string())?;
        key.check()?;
        Ok(self.place_of(key))
    }

    fn add_at(&mut self, row: usize, values: &[i64]) {
        let totals = &mut self.values[row * T::COLUMNS.len()..];
        for ((total, column), value) in totals.iter_mut().zip(T::COLUMNS).zip(values) {
            *total = match column {
                Column::Sum => total.saturating_add(*value),
                Column::Max => (*total).max(*value),
            };
        }
    }

    fn add_all(&mut self, other: &dyn AnyRows, is_subtracted: bool) {
        let other = (other as &dyn Any).downcast_ref::<Self>().expect("a name has one table");
        let mut signed = Vec::new();
        for (key, values) in other.iter() {
            let row = self.keys.get_index_of(key).unwrap_or_else(|| self.place_of(key.clone()));
            signed.clear();
            signed.extend(values.iter().map(|value| if is_subtracted { -value } else { *value }));
            self.add_at(row, &signed);
        }
    }

    fn owners(&self) -> Box<dyn Iterator<Item = Owner> + '_> {
        Box::new(self.iter().map(|(key, _)| key.owner()))
    }

    fn select(&self, is_chosen: &dyn Fn(Owner) -> bool) -> Box<dyn AnyRows> {
        let mut chosen = Self::new();
        for (key, values) in self.iter().filter(|(key, _)| is_chosen(key.owner())) {
            chosen.keys.insert(key.clone());
            chosen.values.extend(values);
        }
        Box::new(chosen)
    }

    fn row_count(&self) -> usize {
        self.keys.len()
    }

    fn keep_largest(&mut self, rows: usize) -> usize {
        let all = self.values.chunks_mut(T::COLUMNS.len());
        let mut all = Vec::from_iter(all.filter(|values| values.iter().any(|value| *value != 0)));
        if all.len() <= rows {
            return 0;
        }
        all.select_nth_unstable_by_key(rows, |values| Reverse(values[0].unsigned_abs()));
        all[rows..].iter_mut().for_each(|values| values.fill(0));
        all.len() - rows
    }

    fn export(&self) -> Box<dyn Iterator<Item = (String, &[i64])> + '_> {
        let text = |key| serde_json::to_string(key).expect("a key is plain data");
        let named = move |(key, values)| (format!("{{\"{}\":{}}}", T::NAME, text(key)), values);
        Box::new(self.iter().map(named))
    }

    fn values(&self) -> &[i64] {
        &self.values
    }

    fn values_mut(&mut self) -> &mut [i64] {
        &mut self.values
    }

    fn renumber_stacks(&mut self, number: &mut dyn FnMut(u32) -> Option<u32>) {
        if T::HAS_STACKS {
            let Self { keys, values } = std::mem::replace(self, Self::new());
            let rows = keys.into_iter().zip(values.chunks(T::COLUMNS.len()));
            for (mut key, values) in
                rows.filter(|(_, values)| values.iter().any(|value| *value != 0))
            {
                key.renumber_stacks(number);
                let row = self.place_of(key);
                self.add_at(row, values);
            }
        }
    }
}

/// A row, for a reader that numbers them.
#[derive(Clone, Copy)]
pub struct Place {
    table: usize,
    row: usize,
}

/// The rows of any number of tables. A row whose values are all 0 is as good as none.
#[derive(Default)]
pub struct Tables(Vec<Box<dyn AnyRows>>);

impl Clone for Tables {
    fn clone(&self) -> Self {
        let mut copy = Self::default();
        copy.merge(self);
        copy
    }
}

impl Tables {
    fn index_of(&mut self, table: Declaration) -> usize {
        let found = self.0.iter().position(|rows| rows.declaration().name == table.name);
        found.unwrap_or_else(|| {
            self.0.push((table.new)());
            self.0.len() - 1
        })
    }

    /// Adds to the first columns of a row.
    pub fn add<T: Table, const N: usize>(&mut self, key: T, values: [u64; N]) {
        self.add_signed(key, values.map(|value| value.try_into().unwrap_or(i64::MAX)));
    }

    /// Does as [`Self::add`], with values that can take back what was added earlier.
    pub fn add_signed<T: Table, const N: usize>(&mut self, key: T, values: [i64; N]) {
        const { assert!(N <= T::COLUMNS.len()) };
        let table = self.index_of(Declaration::of::<T>());
        let rows = (&mut *self.0[table] as &mut dyn Any).downcast_mut::<Rows<T>>();
        let rows = rows.expect("a name has one table");
        let row = rows.place_of(key);
        rows.add_at(row, &values);
    }

    /// Tells whether a table has a row with this key.
    pub fn has<T: Table>(&self, key: &T) -> bool {
        self.table::<T>().is_some_and(|rows| rows.keys.contains(key))
    }

    fn table<T: Table>(&self) -> Option<&Rows<T>> {
        self.0.iter().find_map(|rows| (&**rows as &dyn Any).downcast_ref())
    }

    /// Returns the keys of a table, each with its first values.
    pub fn signed_rows<T: Table, const N: usize>(&self) -> impl Iterator<Item = (&T, [i64; N])> {
        const { assert!(N <= T::COLUMNS.len()) };
        let rows = self.table::<T>().into_iter().flat_map(Rows::iter);
        rows.map(|(key, values)| (key, std::array::from_fn(|column| values[column])))
    }

    /// Does as [`Self::signed_rows`], with 0 in place of a negative value.
    pub fn rows<T: Table, const N: usize>(&self) -> impl Iterator<Item = (&T, [u64; N])> {
        let at_least_zero = |value: i64| value.max(0).cast_unsigned();
        self.signed_rows().map(move |(key, values)| (key, values.map(at_least_zero)))
    }

    /// Keeps only those rows of one table whose keys pass the test.
    pub fn retain<T: Table>(&mut self, is_kept: impl Fn(&T) -> bool) {
        for rows in &mut self.0 {
            if let Some(rows) = (&mut **rows as &mut dyn Any).downcast_mut::<Rows<T>>() {
                let each = rows.keys.iter().zip(rows.values.chunks_mut(T::COLUMNS.len()));
                each.filter(|(key, _)| !is_kept(key)).for_each(|(_, values)| values.fill(0));
            }
        }
    }

    /// Returns the owner of each row.
    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        self.0.iter().flat_map(|rows| rows.owners())
    }

    /// Returns a copy of the rows whose owners pass the test.
    pub fn select(&self, is_chosen: impl Fn(Owner) -> bool) -> Self {
        Self(self.0.iter().map(|rows| rows.select(&is_chosen)).collect())
    }

    /// Adds all rows of `other` to these.
    pub fn merge(&mut self, other: &Self) {
        self.combine(other, false);
    }

    /// Adds all rows of `other` to these, and copies no table that these do not have yet.
    pub fn absorb(&mut self, other: Self) {
        for rows in other.0 {
            let table = self.index_of(rows.declaration());
            match self.0[table].row_count() {
                0 => self.0[table] = rows,
                _ => self.0[table].add_all(&*rows, false),
            }
        }
    }

    /// Adds what `now` has gained since `earlier`, for a source whose counts are cumulative.
    pub fn add_gain(&mut self, now: &Self, earlier: &Self) {
        self.combine(now, false);
        self.combine(earlier, true);
    }

    /// Takes the rows of one table out.
    pub fn remove<T: Table>(&mut self) {
        self.retain(|_: &T| false);
    }

    /// Takes out the rows of all [snapshots](Table::IS_SNAPSHOT), ahead of adding a later slice.
    pub fn clear_snapshots(&mut self) {
        let snapshots = self.0.iter_mut().filter(|rows| rows.declaration().is_snapshot);
        snapshots.for_each(|rows| rows.values_mut().fill(0));
    }

    /// Returns a copy of the rows, and leaves their values at 0. Each [`Place`] still holds.
    pub fn take_values(&mut self) -> Self {
        let copy = self.clone();
        self.0.iter_mut().for_each(|rows| rows.values_mut().fill(0));
        copy
    }

    /// Keeps no more than so many rows of each table, those with the most in their first column.
    /// Returns how many it has taken out.
    pub fn keep_largest(&mut self, rows: usize) -> usize {
        self.0.iter_mut().map(|table| table.keep_largest(rows)).sum()
    }

    /// Gives the stacks in the keys of all tables that [have any](Table::HAS_STACKS) other numbers.
    pub fn renumber_stacks(&mut self, mut number: impl FnMut(u32) -> Option<u32>) {
        self.0.iter_mut().for_each(|rows| rows.renumber_stacks(&mut number));
    }

    /// Puts 0 in place of each negative value.
    pub fn clear_negative(&mut self) {
        let values = self.0.iter_mut().flat_map(|rows| rows.values_mut());
        values.for_each(|value| *value = (*value).max(0));
    }

    fn combine(&mut self, other: &Self, is_subtracted: bool) {
        for rows in &other.0 {
            let table = self.index_of(rows.declaration());
            self.0[table].add_all(&**rows, is_subtracted);
        }
    }

    /// Returns the number of rows in all tables.
    pub fn row_count(&self) -> usize {
        self.0.iter().map(|rows| rows.row_count()).sum()
    }

    /// Returns the sum of the magnitudes of all values, which bounds any sum that a report makes.
    pub fn magnitude(&self) -> u64 {
        let values = self.0.iter().flat_map(|rows| rows.values());
        values.fold(0, |sum, value| sum.saturating_add(value.unsigned_abs()))
    }

    /// Returns each row as the JSON `{"TABLE":KEY}`, with its values.
    pub fn export(&self) -> impl Iterator<Item = (String, &[i64])> {
        self.0.iter().flat_map(|rows| rows.export())
    }

    /// Finds or makes the row that [`Self::export`] has named, in one of the `known` tables.
    pub fn define(&mut self, known: &[Declaration], row: Value) -> Result<Place, String> {
        let Value::Object(row) = row else { return Err("a counter is no object".into()) };
        let (name, key) = row.into_iter().next().ok_or("a counter has no table")?;
        let table = known.iter().find(|table| table.name == name);
        let table = self.index_of(*table.ok_or_else(|| format!("there is no table {name:?}"))?);
        Ok(Place { table, row: self.0[table].define(key)? })
    }

    /// Adds to a row that [`Self::define`] has given. Values beyond its columns are passed over.
    pub fn add_at(&mut self, Place { table, row }: Place, values: &[i64]) {
        self.0[table].add_at(row, values);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, PartialEq, Eq, Hash, Serialize, serde::Deserialize)]
    struct Waits(u8);

    impl Table for Waits {
        const NAME: &'static str = "waits";
        const COLUMNS: &'static [Column] = &[Column::Sum, Column::Max];
    }

    fn table(waits: &[(u8, u64)]) -> Tables {
        let mut tables = Tables::default();
        waits.iter().for_each(|&(key, ns)| tables.add(Waits(key), [ns, ns]));
        tables
    }

    fn rows(tables: &Tables) -> BTreeMap<u8, [u64; 2]> {
        tables.rows().map(|(Waits(key), values)| (*key, values)).collect()
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn slices_add_up_to_the_whole_however_they_travel(
            waits in prop::collection::vec((0..4u8, 1..1000u64), 0..30),
            cut: prop::sample::Index,
        ) {
            let (first, second) = waits.split_at(cut.index(waits.len() + 1));
            let mut expected = BTreeMap::<u8, [u64; 2]>::new();
            for &(key, ns) in &waits {
                let [sum, longest] = expected.entry(key).or_default();
                *sum += ns;
                *longest = ns.max(*longest);
            }

            let mut merged = table(first);
            merged.merge(&table(second));
            prop_assert_eq!(&rows(&merged), &expected);

            let mut absorbed = Tables::default();
            [first, second].into_iter().for_each(|part| absorbed.absorb(table(part)));
            prop_assert_eq!(&rows(&absorbed), &expected);

            let mut gained = table(first);
            gained.add_gain(&table(&waits), &table(first));
            prop_assert_eq!(&rows(&gained), &expected);

            let mut read = table(first);
            for (name, values) in table(second).export() {
                let name = serde_json::from_str(&name).unwrap();
                let place = read.define(&[Declaration::of::<Waits>()], name).unwrap();
                read.add_at(place, values);
            }
            prop_assert_eq!(&rows(&read), &expected);
        }
    }
}
