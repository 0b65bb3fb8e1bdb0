//! Joining the kernel's counts with the stacks and the functions that they are for.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use foldhash::HashMap;
use tracer_ebpf::stack::{FileVersion, StackId};

use super::jit::Update;
use super::managed::Recognised;
use super::naming::{Naming, RawStack};
use super::records::{Queued, Records, runtime_of};
use crate::backend::Sink;
use crate::backend::ebpf::draft::Draft;
use crate::backend::ebpf::switches::Switches;
use crate::model::function::FlowEvent;
use crate::model::input::Input;
use crate::model::profile::{Measure, ProfileKind, StackValue};
use crate::model::quality::Quality;
use crate::model::tag::Tag;
use crate::symbols::{Module, Namer};

const FLOW_EVENTS_PER_BATCH: usize = 4096;
/// How many slices an idle stack of a JIT is kept for. One would do, except that a wakeup can be
/// counted just after the slice that missed its wait.
const MAX_IDLE_SLICES: u8 = 2;

/// The feed of a profile, which gets the stacks in place of the session's.
pub struct Route {
    pub sink: Sink,
    pub lost: Quality,
}

/// Where a slice with stacks goes, and what follows it.
#[derive(Default)]
pub struct Delivery {
    pub route: Option<Route>,
    /// The slice has the stack of every thread that waits. The kernel describes any other stack
    /// again before it counts it.
    pub has_all_waits: bool,
    pub then: Option<Input>,
    /// The numbering of frames and stacks begins anew after it, as it also does after a cut or an end.
    pub renumbers: bool,
}

#[derive(Default)]
pub struct Batch {
    pub draft: Draft,
    pub counts: Vec<(StackId, u64)>,
    /// The tasks that runtimes have parked, each with its time.
    pub parked: Vec<(RawStack, u64)>,
    pub delivery: Delivery,
    pub _in_flight: Arc<()>,
}

pub enum Work {
    Module {
        index: u32,
        /// The first index that came with this module.
        first: u32,
        module: Arc<Module>,
        runtime: Option<Recognised>,
    },
    PerfMap {
        image: u64,
        update: Update,
        _queued: Queued,
    },
    /// The stacks that the records describe, finished.
    Records {
        stacks: Vec<RawStack>,
        records: Records,
    },
    Publish(Box<Batch>),
    Reply(Sender<()>),
}

struct Known {
    raw: RawStack,
    /// Its number since the last cut.
    number: Option<u32>,
    /// It was described or counted since the last cut.
    in_use: bool,
    /// How many slices with all waits have ended since it was last described or counted.
    idle_slices: u8,
}

pub struct Resolver {
    naming: Naming,
    switches: Switches,
    has_rules: bool,
    known: HashMap<StackId, Known>,
    /// If parked tasks are looked at: a stack of each event loop, by the details of its wait.
    event_loops: Option<HashMap<Vec<u64>, StackId>>,
}

impl Resolver {
    /// Creates a resolver that knows no stacks yet.
    pub fn new(naming: Naming, switches: Switches, looks_at_tasks: bool, has_rules: bool) -> Self {
        let event_loops = looks_at_tasks.then(HashMap::default);
        Self { naming, switches, has_rules, known: HashMap::default(), event_loops }
    }

    /// Handles `work` until its channel closes, and sends slices and flow events to `sink`.
    pub fn run(mut self, work: Receiver<Work>, sink: &Sink) {
        let send = |input| drop(sink.send(Ok(input)));
        for work in work {
            match work {
                Work::Module { index, first, module, runtime } => {
                    self.naming.runtime_files.extend(runtime.map(|runtime| (index, runtime)));
                    let shared = self.naming.files.get(&first).cloned();
                    let namer = shared.unwrap_or_else(|| Namer::new(module).into());
                    self.naming.files.insert(index, namer);
                }
                Work::PerfMap { image, update, .. } => self.naming.jit.update(image, update),
                Work::Records { stacks, records } => {
                    for raw in stacks {
                        self.naming.jit.notice(&raw.header);
                        if let Some(loops) = &mut self.event_loops
                            && !raw.wait.is_empty()
                        {
                            loops.insert(raw.wait.clone(), raw.header.id);
                            self.naming.notice_wait(&raw);
                        } else if kind_of(&self.switches, &raw).is_some_and(is_of_waits) {
                            self.naming.notice_wait(&raw);
                        }
                        let new = Known { raw, number: None, in_use: true, idle_slices: 0 };
                        let known = self.known.entry(new.raw.header.id).or_insert(new);
                        known.in_use = true;
                        known.idle_slices = 0;
                    }
                    let mut flow =
                        records.iter().filter_map(|record| self.tell_runtime(record)).peekable();
                    while flow.peek().is_some() {
                        send(Input::Flow(flow.by_ref().take(FLOW_EVENTS_PER_BATCH).collect()));
                    }
                }
                Work::Reply(done) => drop(done.send(())),
                Work::Publish(batch) => self.publish(*batch, sink),
            }
        }
    }

    fn tell_runtime(&mut self, record: &[u8]) -> Option<FlowEvent> {
        let (runtime, kind) = runtime_of(record)?;
        self.naming.runtimes.get_mut(runtime)?.take(kind, record)
    }

    fn publish(&mut self, batch: Batch, sink: &Sink) {
        let Batch { mut draft, counts, parked, delivery, .. } = batch;
        let Delivery { route, has_all_waits, then, renumbers } = delivery;
        self.naming.runtimes.iter_mut().for_each(|runtime| runtime.fill(&mut draft));
        self.add_parked(&mut draft, &parked);
        let mut of_profile = route.as_ref().map(|_| draft.sibling());
        self.add_counts(&mut draft, of_profile.as_mut(), &counts);
        self.add_rows(&mut draft);
        self.naming.describe(&mut draft.slice);
        if let Some((Route { sink, lost }, Draft { mut slice, .. })) =
            route.as_ref().zip(of_profile)
        {
            slice.names = draft.slice.names.clone();
            slice.quality.notes.clone_from(&draft.slice.quality.notes);
            slice.quality.merge(lost);
            let _ = sink.send(Ok(Input::Slice(slice.into())));
        }
        let _ = sink.send(Ok(Input::Slice(draft.slice.into())));
        if has_all_waits {
            self.forget_outdated();
        }
        let ends_part = matches!(then, Some(Input::Cut { .. } | Input::Ended { .. }));
        let route = route.as_ref().filter(|_| ends_part);
        let _ = then.map(|input| route.map_or(sink, |route| &route.sink).send(Ok(input)));
        if ends_part || renumbers {
            self.forget_unused();
        }
    }

    fn add_parked(&mut self, draft: &mut Draft, parked: &[(RawStack, u64)]) {
        let Some(loops) = &mut self.event_loops else { return };
        loops.retain(|_, id| self.known.contains_key(id));
        let mut add = |raw: &RawStack, (stack, ns)| {
            let key = StackValue { profile: StackValue::PARKED, stack };
            draft.group(raw.header.group).tables.add(key, [ns]);
        };
        parked.iter().for_each(|(raw, ns)| add(raw, (self.naming.number(raw, None), *ns)));
        for Known { raw, .. } in loops.values().map(|id| &self.known[id]) {
            self.naming.parked(raw).into_iter().for_each(|task| add(raw, task));
        }
    }

    /// Each change of a perf map makes the stacks of its process new, and the old ones idle.
    fn forget_outdated(&mut self) {
        self.known.retain(|_, known| {
            known.idle_slices += u8::from(known.raw.header.jit.perf_map != FileVersion::default());
            known.idle_slices <= MAX_IDLE_SLICES
        });
    }

    /// Keeps memory bounded however long a session repeats.
    fn forget_unused(&mut self) {
        self.known.retain(|_, known| {
            known.number = None;
            std::mem::take(&mut known.in_use)
        });
        self.naming.jit.forget_all_but(self.known.values().map(|known| &known.raw.header));
        self.naming.begin_anew();
    }

    /// With rules, the stacks that are not steady go to the profile that is being taken, if any is.
    fn add_counts(
        &mut self,
        draft: &mut Draft,
        mut of_profile: Option<&mut Draft>,
        counts: &[(StackId, u64)],
    ) {
        for &(id, value) in counts {
            let Some(Known { raw, number, .. }) = use_stack(&mut self.known, id) else {
                let draft = of_profile.as_deref_mut().unwrap_or(draft);
                draft.slice.quality.lose("stack_ring_full", 1);
                continue;
            };
            let switch = self.switches.get(raw.header.profile as usize);
            let is_own = !self.has_rules || switch.is_some_and(|switch| switch.is_steady);
            let draft = if is_own { Some(&mut *draft) } else { of_profile.as_deref_mut() };
            let Some(draft) = draft.filter(|_| value > 0) else { continue };
            let kind = kind_of(&self.switches, raw);
            let stack = *number.get_or_insert_with(|| self.naming.number(raw, kind));
            let profile = kind.map_or(Tag::new("script"), |kind| kind.tag);
            let mut parts = match kind {
                Some(kind) if is_of_waits(kind) => self.naming.share_wait(raw, kind, value),
                _ => Vec::new(),
            };
            parts.push((stack, value - parts.iter().map(|(_, ns)| ns).sum::<u64>()));
            let tables = &mut draft.group(raw.header.group).tables;
            for (stack, value) in parts.into_iter().filter(|(_, value)| *value > 0) {
                tables.add(StackValue { profile, stack }, [value]);
            }
        }
    }

    /// Adds what the collectors have counted by stack in user space.
    fn add_rows(&mut self, draft: &mut Draft) {
        for (id, change) in std::mem::take(&mut draft.stack_changes) {
            let Some(Known { raw, number, .. }) = use_stack(&mut self.known, id) else {
                draft.slice.quality.lose("stack_ring_full", (change != 0).into());
                continue;
            };
            if let Some(kind) = kind_of(&self.switches, raw).filter(|_| change != 0) {
                let stack = *number.get_or_insert_with(|| self.naming.number(raw, Some(kind)));
                let key = StackValue { profile: kind.tag, stack };
                draft.group(raw.header.group).tables.add_signed(key, [change]);
            }
        }
        for (group, mut rows) in std::mem::take(&mut draft.with_stacks) {
            rows.renumber_stacks(|place| {
                let Known { raw, number, .. } =
                    use_stack(&mut self.known, draft.stack_ids[place as usize])?;
                let kind = kind_of(&self.switches, raw);
                Some(*number.get_or_insert_with(|| self.naming.number(raw, kind)))
            });
            draft.group(group).tables.absorb(rows);
        }
    }
}

/// Returns a stack, and keeps it from being forgotten.
fn use_stack(known: &mut HashMap<StackId, Known>, id: StackId) -> Option<&mut Known> {
    let stack = known.get_mut(&id)?;
    stack.in_use = true;
    stack.idle_slices = 0;
    Some(stack)
}

fn kind_of(switches: &Switches, stack: &RawStack) -> Option<ProfileKind> {
    switches.get(stack.header.profile as usize)?.profile
}

fn is_of_waits(kind: ProfileKind) -> bool {
    kind.measure == Measure::TimeBlocked
}
