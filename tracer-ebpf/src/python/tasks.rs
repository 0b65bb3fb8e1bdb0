//! From a task of asyncio to the coroutines that await it. The kernel does this for the task that
//! runs, and user space for those that are awaiting.
//!
//! Objects are not recognised by the names of their types, which a forked process may not have in
//! memory. A link is followed only if the object at its other end points back.

use super::Interpreter;
use crate::walk::Target;

/// Of a longer line of tasks, or of their frames, the outermost are left out.
pub const MAX_TASKS: usize = 16;
pub const MAX_TASK_FRAMES: usize = 64;
/// A search that needs more [steps](Awaiters::step) finds nothing.
pub const MAX_STEPS: u32 = 512;

const MAX_CALLBACKS: u64 = 4;
const MAX_CELLS: u64 = 8;
const MAX_SUBCLASSES: usize = 5;
const TASK_GROUP_ATTRIBUTES: u64 = 10;
/// From 3.14 on, the low bits of a reference in a frame are flags.
const REFERENCE_FLAGS: u64 = 3;

/// Offsets that are the same in all versions that have the interpreter lock.
pub mod offset {
    pub const TYPE: u64 = 8;
    /// The first two members of any object: what a cell holds, a method's function and its `self`.
    pub const FIRST: u64 = 16;
    pub const SECOND: u64 = 24;
    pub const LENGTH: u64 = 16;
    pub const LIST_ITEMS: u64 = 24;
    pub const TYPE_SIZE: u64 = 32;
    pub const TYPE_BASE: u64 = 256;
    pub const FUTURE_LOOP: u64 = 16;
    pub const FUTURE_FIRST_CALLBACK: u64 = 24;
    pub const FUTURE_OTHER_CALLBACKS: u64 = 40;
    /// Slots are laid out in the order of their names.
    pub const HANDLE_CALLBACK: u64 = 24;
    pub const HANDLE_LOOP: u64 = 48;
}

crate::shared! {
    /// Offsets in the interpreter's objects. All are 0 if its tasks cannot be read.
    #[derive(Debug, Default)]
    pub struct TaskLayout {
        /// Those of coroutines, generators and asynchronous generators, from the load bias.
        pub generator_types: [u64; 3],
        /// The second number of Python's version.
        pub minor: u16,
        /// From 3.11 on the frame is here, and before that a pointer to it.
        pub generator_frame: u16,
        pub frame_globals: u16,
        pub frame_locals: u16,
        pub function_name: u16,
        pub function_closure: u16,
        pub tuple_items: u16,
        pub padding: u16,
    }

    /// A search for the frames of the tasks that await a task, directly or through others. It goes
    /// in small steps, so that the verifier has but one of them to check.
    pub struct Awaiters {
        event_loop: u64,
        /// Where a task has the future that it awaits. Its coroutine follows that.
        task_future: u64,
        /// The future or task whose awaiter is sought; 0 once there is none.
        future: u64,
        callbacks_tried: u64,
        /// The references that a callback has, one of which is to the future that it completes.
        references: u64,
        references_left: u64,
        references_are_cells: u64,
        /// The innermost first.
        tasks: [u64; MAX_TASKS],
        task_count: u64,
        /// What the last frame awaits.
        awaited: u64,
        /// A ring, with the innermost last.
        frames: [u64; MAX_TASK_FRAMES],
        frames_found: u64,
        frames_left: u64,
    }
}

/// The objects of an interpreter in a process.
pub struct Heap<'a, T> {
    pub interpreter: &'a Interpreter,
    pub bias: u64,
    pub target: T,
}

/// The length and the first bytes of a name, which tell asyncio's few functions apart.
pub type ShortName = [u64; 2];

/// Returns the short form of an ASCII name.
pub const fn short_name(name: &str) -> ShortName {
    let mut start = [0; 8];
    let mut index = 0;
    while index < start.len() && index < name.len() {
        start[index] = name.as_bytes()[index];
        index += 1;
    }
    [name.len() as u64, u64::from_le_bytes(start)]
}

impl<T: Target> Heap<'_, T> {
    /// Reads a member of an object. It is 0 if it cannot be read.
    #[inline(always)]
    pub fn word(&self, object: u64, member: impl Into<u64>) -> u64 {
        self.target.read(object.wrapping_add(member.into())).unwrap_or(0)
    }

    /// Returns the short form of a string.
    #[inline(always)]
    pub fn short_name(&self, string: u64) -> ShortName {
        let length = self.word(string, offset::LENGTH);
        let mask = if length < 8 { !(u64::MAX << (8 * length)) } else { u64::MAX };
        [length, self.word(string, self.interpreter.layout.ascii_data) & mask]
    }

    /// Returns the `self` of a method's frame.
    #[inline(always)]
    pub fn first_argument(&self, frame: u64) -> u64 {
        self.word(frame, self.interpreter.tasks.frame_locals) & !REFERENCE_FLAGS
    }

    /// Returns where the values of an instance's attributes are. From 3.11 on only.
    #[inline(always)]
    pub fn attributes(&self, instance: u64) -> u64 {
        match self.interpreter.tasks.minor {
            ..=11 => self.word(instance.wrapping_sub(32), 0u64),
            // An even word is a dictionary, which has taken the values over.
            12 => match self.word(instance.wrapping_sub(24), 0u64) {
                tagged if tagged & 1 != 0 => tagged.wrapping_add(1),
                _ => 0,
            },
            _ => instance.wrapping_add(24),
        }
    }

    /// Returns where a task has the future that it awaits. That depends on the size of `Future`,
    /// the last of its bases before `object`, which changes even between a version's releases.
    #[inline(always)]
    fn task_future(&self, task: u64) -> u64 {
        let mut class = self.word(task, offset::TYPE);
        let mut bytes = 0;
        for _ in 0..MAX_SUBCLASSES {
            let size = self.word(class, offset::TYPE_SIZE);
            if size <= offset::FIRST {
                break;
            }
            bytes = size;
            class = self.word(class, offset::TYPE_BASE);
        }
        // From 3.13 on, a word of flags comes first.
        bytes.wrapping_add(if self.interpreter.tasks.minor >= 13 { 8 } else { 0 })
    }

    /// Returns the task that a callback would resume, if it is of that kind. It is a wrapper of
    /// asyncio's own, or a built-in method.
    #[inline(always)]
    fn task_of(&self, callback: u64, event_loop: u64) -> Option<u64> {
        let is_on_loop = |task: &u64| self.word(*task, offset::FUTURE_LOOP) == event_loop;
        Some(self.word(callback, offset::FIRST))
            .filter(is_on_loop)
            .or_else(|| Some(self.word(callback, offset::SECOND)).filter(is_on_loop))
    }

    /// Returns the frame of a coroutine or a generator, or `None` for any other object.
    #[inline(always)]
    fn frame_of(&self, object: u64) -> Option<u64> {
        let layout = &self.interpreter.tasks;
        let class = self.word(object, offset::TYPE).wrapping_sub(self.bias);
        let [coroutine, generator, asynchronous] = layout.generator_types;
        (class == coroutine || class == generator || class == asynchronous).then(|| {
            match layout.minor {
                ..=10 => self.word(object, layout.generator_frame),
                _ => object.wrapping_add(layout.generator_frame.into()),
            }
        })
    }

    /// Returns what a suspended frame awaits, which is on top of its stack of values.
    #[inline(always)]
    fn awaited_by(&self, frame: u64) -> u64 {
        let layout = &self.interpreter.tasks;
        let bytes = |count: u64| u64::from(count as u32) << 3;
        let top = match layout.minor {
            ..=9 => self.word(frame, 72u64),
            10 => self.word(frame, 64u64).wrapping_add(bytes(self.word(frame, 80u64))),
            11..=13 => frame
                .wrapping_add(layout.frame_locals.into())
                .wrapping_add(bytes(self.word(frame, 64u64))),
            _ => self.word(frame, 64u64),
        };
        self.word(top.wrapping_sub(8), 0u64) & !REFERENCE_FLAGS
    }
}

impl Awaiters {
    /// Forgets the frames that have been found.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.frames_left = 0;
    }

    #[inline(always)]
    fn begin(&mut self, heap: &Heap<impl Target>, task: u64, event_loop: u64) {
        self.event_loop = event_loop;
        self.task_future = heap.task_future(task);
        self.seek(task);
        self.task_count = 0;
        self.awaited = 0;
        self.frames_found = 0;
        self.frames_left = 0;
    }

    /// Begins with the task that a frame of `Handle._run` has resumed. Returns false unless that is
    /// the task whose coroutine has the frame `callee`.
    #[inline(always)]
    pub fn begin_at_running(&mut self, heap: &Heap<impl Target>, run: u64, callee: u64) -> bool {
        let handle = heap.first_argument(run);
        let event_loop = heap.word(handle, offset::HANDLE_LOOP);
        let Some(task) = heap.task_of(heap.word(handle, offset::HANDLE_CALLBACK), event_loop)
        else {
            return false;
        };
        self.begin(heap, task, event_loop);
        event_loop != 0 && heap.frame_of(self.coroutine_of(heap, task)) == Some(callee)
    }

    /// Begins with a task whose own frames are wanted too. Returns false unless it is one of this
    /// loop's, and awaits a future.
    pub fn begin_at_awaiting(
        &mut self,
        heap: &Heap<impl Target>,
        task: u64,
        event_loop: u64,
    ) -> bool {
        self.begin(heap, task, event_loop);
        self.tasks[0] = task;
        self.task_count = 1;
        heap.word(task, offset::FUTURE_LOOP) == event_loop
            && heap.word(heap.word(task, self.task_future), offset::TYPE) != 0
    }

    /// Goes up to the outermost task, and then down through the frames of each. Returns false once
    /// they can be [taken](Self::take).
    #[inline(always)]
    pub fn step(&mut self, heap: &Heap<impl Target>) -> bool {
        if self.references_left != 0 {
            self.try_reference(heap);
        } else if self.future != 0 {
            self.try_callback(heap);
        } else if self.awaited != 0 {
            self.add_frame(heap);
        } else if self.task_count != 0 {
            self.task_count -= 1;
            let task = self.tasks[self.task_count as usize % MAX_TASKS];
            self.awaited = self.coroutine_of(heap, task);
        } else {
            self.frames_left = self.frames_found.min(MAX_TASK_FRAMES as u64);
            return false;
        }
        true
    }

    /// Takes the innermost of the frames that are left.
    #[inline(always)]
    pub fn take(&mut self) -> Option<u64> {
        self.frames_left = self.frames_left.checked_sub(1)?;
        self.frames_found = self.frames_found.wrapping_sub(1);
        Some(self.frames[self.frames_found as usize % MAX_TASK_FRAMES])
    }

    /// Returns whether no frame is left to take.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.frames_left == 0
    }

    #[inline(always)]
    fn coroutine_of(&self, heap: &Heap<impl Target>, task: u64) -> u64 {
        heap.word(task, self.task_future.wrapping_add(8))
    }

    #[inline(always)]
    fn seek(&mut self, future: u64) {
        self.future = future;
        self.callbacks_tried = 0;
        self.references_left = 0;
    }

    #[inline(always)]
    fn next_callback(&mut self, heap: &Heap<impl Target>) -> Option<u64> {
        let tried = self.callbacks_tried;
        self.callbacks_tried = tried.wrapping_add(1);
        let Some(index) = tried.checked_sub(1) else {
            return Some(heap.word(self.future, offset::FUTURE_FIRST_CALLBACK));
        };
        let list = heap.word(self.future, offset::FUTURE_OTHER_CALLBACKS);
        (index < heap.word(list, offset::LENGTH).min(MAX_CALLBACKS)).then(|| {
            let with_context = heap.word(heap.word(list, offset::LIST_ITEMS), index << 3);
            heap.word(with_context, heap.interpreter.tasks.tuple_items)
        })
    }

    #[inline(always)]
    fn try_callback(&mut self, heap: &Heap<impl Target>) {
        let Some(callback) = self.next_callback(heap) else { return self.seek(0) };
        match heap.task_of(callback, self.event_loop) {
            Some(task) if heap.word(task, self.task_future) == self.future => {
                self.tasks[self.task_count as usize % MAX_TASKS] = task;
                self.task_count = self.task_count.wrapping_add(1);
                self.seek(if self.task_count < MAX_TASKS as u64 { task } else { 0 });
            }
            _ => self.find_references(heap, callback),
        }
    }

    /// Recognises the callbacks with which asyncio passes the end of one future on to another.
    #[inline(always)]
    fn find_references(&mut self, heap: &Heap<impl Target>, callback: u64) {
        const GATHER: ShortName = short_name("_done_callback");
        const WAIT: ShortName = short_name("_on_completion");
        const SHIELD: ShortName = short_name("_inner_done_callback");
        const WAIT_FOR: ShortName = short_name("_release_waiter");
        const TASK_GROUP: ShortName = short_name("_on_task_done");

        let layout = &heap.interpreter.tasks;
        let name_of = |function| heap.short_name(heap.word(function, layout.function_name));
        let is_closure = matches!(name_of(callback), GATHER | WAIT | SHIELD);
        self.references_are_cells = is_closure.into();
        let tuple = if is_closure {
            heap.word(callback, layout.function_closure)
        } else {
            // A partial function has its arguments where a method has its `self`.
            let bound = heap.word(callback, offset::SECOND);
            match name_of(heap.word(callback, offset::FIRST)) {
                WAIT_FOR => bound,
                TASK_GROUP if layout.minor >= 11 => {
                    self.references = heap.attributes(bound);
                    self.references_left = TASK_GROUP_ATTRIBUTES;
                    return;
                }
                _ => return,
            }
        };
        self.references = tuple.wrapping_add(layout.tuple_items.into());
        self.references_left = heap.word(tuple, offset::LENGTH).min(MAX_CELLS);
    }

    #[inline(always)]
    fn try_reference(&mut self, heap: &Heap<impl Target>) {
        self.references_left -= 1;
        let mut object = heap.word(self.references, self.references_left << 3);
        if self.references_are_cells != 0 {
            object = heap.word(object, offset::FIRST);
        }
        // A callback may also know the task that made it, which need not be awaiting it. A task is
        // larger than this, and `gather`'s subclass of `Future` is not.
        if heap.word(object, offset::FUTURE_LOOP) == self.event_loop
            && heap.word(heap.word(object, offset::TYPE), offset::TYPE_SIZE)
                <= self.task_future.wrapping_add(16)
        {
            self.seek(object);
        }
    }

    #[inline(always)]
    fn add_frame(&mut self, heap: &Heap<impl Target>) {
        let awaited = core::mem::take(&mut self.awaited);
        // `async for` and `__await__` wrap a generator in an object of their own.
        let frame =
            heap.frame_of(awaited).or_else(|| heap.frame_of(heap.word(awaited, offset::FIRST)));
        if let Some(frame) = frame.filter(|frame| *frame != 0) {
            self.frames[self.frames_found as usize % MAX_TASK_FRAMES] = frame;
            self.frames_found = self.frames_found.wrapping_add(1);
            self.awaited = heap.awaited_by(frame);
        }
    }
}
