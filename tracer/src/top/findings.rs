//! What the analysis says of one row. That takes far longer than its figures, so it is done only for the
//! rows that are in view.

use std::cell::OnceCell;

use super::rows::Key;
use super::window::Window;
use crate::collectors::requests::report::Requests;
use crate::collectors::summary::{self, report::Summary};
use crate::diagnosis;
use crate::diagnosis::hottest::{self, HotStack};
use crate::model::options::Options;
use crate::model::profile::StackValue;
use crate::model::quality::Quality;
use crate::model::slice::Sum;

const NAMESAKES: &str =
    "The findings about waiting tasks cover all processes with this name together.";

pub struct Findings {
    /// With the diagnosis.
    pub summary: Summary,
    sum: Sum,
    options: Options,
    ns: u64,
    stacks: OnceCell<Vec<(HotStack, u64)>>,
    requests: OnceCell<Requests>,
}

impl Findings {
    /// Diagnoses one row of a window, which may have been narrowed down from the `whole` one.
    pub fn new(window: &Window, key: &Key, whole: &Window) -> Self {
        let sum = window.sum(|process| key.has(process));
        let options = window.description.options.clone();
        let mut quality = window.quality();
        let mut summary = summary::summarise(&sum, &options, &mut quality);
        if let Some(diagnosis) = diagnosis::of(&sum, &options, &quality, window.ns()) {
            summary.diagnosis = diagnosis;
        }
        let has_tasks =
            sum.tables.rows::<StackValue, 0>().any(|(row, _)| row.profile == StackValue::PARKED);
        if has_tasks
            && summary.diagnosis.urgency > 0
            && whole.has_namesakes(|process| key.has(process))
        {
            summary.diagnosis.sentences.push(NAMESAKES.into());
        }
        Self {
            summary,
            sum,
            options,
            ns: window.ns(),
            stacks: OnceCell::new(),
            requests: OnceCell::new(),
        }
    }

    /// Returns the diagnosis in a line, unless that would only say that all is well.
    pub fn line(&self) -> Option<String> {
        let diagnosis = &self.summary.diagnosis;
        (diagnosis.urgency > 0).then(|| diagnosis.in_brief())
    }

    /// Returns the stacks with their times, the hottest first.
    pub fn stacks(&self) -> &[(HotStack, u64)] {
        self.stacks.get_or_init(|| {
            hottest::stacks(&self.sum, &self.summary.threads, &self.options, self.ns)
        })
    }

    /// Returns the report on the requests and the calls.
    pub fn requests(&self) -> &Requests {
        self.requests
            .get_or_init(|| Requests::new(&self.sum, &self.options, &mut Quality::default()))
    }
}
