//! What the analysis says of one row. That takes far longer than its figures, so it is done only for the
//! rows that are in view.

use super::rows::Key;
use super::window::Window;
use crate::collectors::requests::report::Requests;
use crate::collectors::summary::{self, report::Summary};
use crate::diagnosis;
use crate::diagnosis::hottest::{self, HotStack};
use crate::model::options::Options;
use crate::model::quality::Quality;
use crate::model::slice::Sum;

pub struct Findings {
    /// With the diagnosis.
    pub summary: Summary,
    sum: Sum,
    options: Options,
    ns: u64,
}

impl Findings {
    /// Diagnoses one row of a window.
    pub fn new(window: &Window, key: &Key) -> Self {
        let sum = window.sum(|process| key.has(process));
        let options = window.description.options.clone();
        let mut quality = window.quality();
        let mut summary = summary::summarise(&sum, &options, &mut quality);
        if let Some(diagnosis) = diagnosis::of(&sum, &options, &quality, window.ns()) {
            summary.diagnosis = diagnosis;
        }
        Self { summary, sum, options, ns: window.ns() }
    }

    /// Returns the diagnosis in a line, unless that would only say that all is well.
    pub fn line(&self) -> Option<String> {
        let diagnosis = &self.summary.diagnosis;
        (diagnosis.urgency > 0).then(|| diagnosis.in_brief())
    }

    /// Returns the stacks with their times, the hottest first.
    pub fn stacks(&self) -> Vec<(HotStack, u64)> {
        hottest::stacks(&self.sum, &self.summary.threads, &self.options, self.ns)
    }

    /// Returns the report on the requests and the calls.
    pub fn requests(&self) -> Requests {
        Requests::new(&self.sum, &self.options, &mut Quality::default())
    }
}
