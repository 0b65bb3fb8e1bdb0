//! The one thread that has the collection. Scrapes, pages, reloads and incidents send it their
//! work.

use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result};

use super::collection::Collection;

type Work = Box<dyn FnOnce(&mut Collection) + Send>;

pub struct Owner(Sender<Work>);

impl Owner {
    /// Gives the collection to a thread of its own.
    pub fn new(mut collection: Collection) -> Self {
        let (sender, queue) = mpsc::channel::<Work>();
        thread::spawn(move || queue.into_iter().for_each(|work| work(&mut collection)));
        Self(sender)
    }

    /// Has that thread do `work` in its turn, and waits for the result.
    pub fn ask<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Collection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = mpsc::channel();
        let _ = self.0.send(Box::new(move |collection| drop(reply.send(work(collection)))));
        result.recv().context("collecting has failed; this is a bug in tracer")?
    }
}
