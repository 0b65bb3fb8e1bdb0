//! Turning periods into the bytes of one file.

use std::io;

use foldhash::HashMap;

use crate::collectors::summary::tables::ThreadTimes;
use crate::model::input::{Input, Start};
use crate::model::options::Options;
use crate::model::period::Renumbering;
use crate::model::slice::{Group, Names, Origin, Slice, ThreadName};
use crate::recording::{Slices, Writer};

/// Of each table of each group, in a new slice. Only a storm of processes has more.
const MAX_ROWS: usize = 4000;

/// What the header of each file says of its contents.
#[derive(Clone)]
pub struct Description {
    pub collectors: Vec<String>,
    pub options: Options,
}

pub struct Encoder {
    writer: Writer,
    numbers: Renumbering,
    threads: HashMap<u64, ThreadName>,
    started_ns: u64,
    max_rows: usize,
    /// The Unix time at which the last slice ends.
    pub end_ns: u64,
}

impl Encoder {
    /// Writes the header of a file that begins at this Unix time.
    pub fn begin(
        out: &mut Vec<u8>,
        Description { collectors, options }: Description,
        started_ns: u64,
        thinned_to_ns: Option<u64>,
    ) -> io::Result<Self> {
        let mut writer = Writer::new(collectors, options, None);
        thinned_to_ns.into_iter().for_each(|ns| writer.mark_as_thinned(ns));
        writer.begin(out, &Start { backend: "ebpf".into(), started_ns })?;
        Ok(Self {
            writer,
            numbers: Renumbering::default(),
            threads: HashMap::default(),
            started_ns,
            // Thinning only adds up rows that the file has already.
            max_rows: if thinned_to_ns.is_some() { usize::MAX } else { MAX_ROWS },
            end_ns: started_ns,
        })
    }

    /// Writes the next slice, whose rows are numbered by `names`.
    pub fn add(&mut self, out: &mut Vec<u8>, slices: Slices, names: &Names) -> io::Result<()> {
        let Slices { times, mut groups, mut quality } = slices;
        let dropped: usize =
            groups.iter_mut().map(|(_, rows)| rows.keep_largest(self.max_rows)).sum();
        quality.lose("history_rows_dropped", dropped as u64);
        self.numbers.apply(groups.iter_mut().map(|(_, tables)| tables), names);

        self.end_ns = times.end.max(self.end_ns);
        let end_ns = self.end_ns - self.started_ns;
        let mut slice =
            Slice { end_ns, names: self.numbers.take_new(), quality, ..Slice::default() };
        for (name, tables) in groups {
            for (ThreadTimes { thread }, _) in tables.rows::<ThreadTimes, 0>() {
                let is_new =
                    |name: &&ThreadName| self.threads.insert(*thread, **name) != Some(**name);
                let new = names.threads.get(thread).filter(is_new);
                slice.names.threads.extend(new.map(|name| (*thread, *name)));
            }
            slice.groups.insert(Origin::Rule(name), Group { tables, ..Group::default() });
        }
        self.writer.write(out, &Input::Slice(slice.into()))
    }

    /// Returns how much it remembers of what it has written, in rows and stacks.
    pub fn definitions(&self) -> usize {
        self.writer.counter_count() + self.numbers.stack_count()
    }

    /// Writes the end of the file.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.writer.write(out, &Input::Ended { duration_ns: self.end_ns - self.started_ns })
    }
}
