//! The one thread that has the collection. Scrapes, pages, reloads and incidents send it their
//! work.

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use anyhow::{Context, Result};

type Work<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A handle on the thread that owns a `T`.
pub struct Owner<T>(Sender<Work<T>>);

/// The work that waits for the thread to start.
pub struct Queue<T>(Receiver<Work<T>>);

impl<T> Clone for Owner<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Queue<T> {
    /// Gives the value to a thread of its own.
    pub fn start(self, mut value: T) {
        thread::spawn(move || self.0.into_iter().for_each(|work| work(&mut value)));
    }
}

impl<T> Owner<T> {
    /// Makes the handle, whose work is done once its queue has been started.
    pub fn new() -> (Self, Queue<T>) {
        let (sender, queue) = mpsc::channel();
        (Self(sender), Queue(queue))
    }

    /// Has that thread do `work` in its turn.
    pub fn tell(&self, work: impl FnOnce(&mut T) + Send + 'static) {
        let _ = self.0.send(Box::new(work));
    }

    /// Has the owner's thread do some work, and waits for the result.
    pub fn ask<R: Send + 'static>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R> + Send + 'static,
    ) -> Result<R> {
        let (reply, result) = mpsc::channel();
        self.tell(move |value| drop(reply.send(work(value))));
        result.recv().context("collecting has failed; this is a bug in tracer")?
    }
}
