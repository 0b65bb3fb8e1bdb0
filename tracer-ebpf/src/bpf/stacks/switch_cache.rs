//! The kernel's stack at a context switch, without unwinding it each time.
//!
//! x86-64's unwinder takes longer than all else that a switch costs, and threads block in the same
//! few places. So each CPU remembers in which words of the stack those places had their return
//! addresses. If the words still have them, it is the same stack: the first return address is at a
//! fixed place, and each names a function whose frame size gives the place of the next.
//!
//! A word could hold a stale copy of an address instead. So a remembered stack is used only once it
//! has agreed with the unwinder several times in a row, and is checked again now and then.

use aya_ebpf::btf_maps::PerCpuArray;
use aya_ebpf::macros::btf_map;
use tracer_ebpf::HASH_MULTIPLIER;
use tracer_ebpf::field::Field;
use tracer_ebpf::stack::PAGE_BYTES;
use tracer_ebpf::status::Loss;
use zerocopy::{FromBytes, IntoBytes};

use crate::kernel::TypedTask;
use crate::sys::{self, Context, KERNEL_FRAMES, entry, iterate, opaque, read_kernel};
use crate::{arch, status};

const PLACES: usize = 128;
/// A deeper or a larger stack is unwound each time.
const FRAMES: usize = 24;
const WORDS: usize = 256;
/// The kernel leaves a gap of random size under its outermost frame. So that frame's word is counted
/// from the top of the stack, and copied to here.
const OUTERMOST: usize = WORDS - 1;
/// The innermost frames are the probe's own. Up to this many lie below its context, outside of the copy.
const PROBE_FRAMES: usize = 4;
const AGREEMENTS_TO_TRUST: u64 = 8;
const USES_PER_CHECK: u64 = 64;
/// Finding a stack's words costs several times what unwinding does.
const MISSES_PER_SEARCH: u64 = 16;

#[btf_map]
static SWITCH_STACKS: PerCpuArray<Known, PLACES> = PerCpuArray::new();
#[btf_map]
static SWITCH_WINDOW: PerCpuArray<Window, 1> = PerCpuArray::new();

/// A copy of the kernel's stack, from the probe's context up.
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Window {
    words: [u64; WORDS],
    misses: u64,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Known {
    /// A hash of the system call and the user stack pointer of the thread that blocked; 0 if unused.
    place: u64,
    uses: u64,
    frames: [u64; FRAMES],
    depth: u32,
    /// How many words of the stack are needed.
    length: u32,
    /// The first frame that is checked, and the first whose word has not been found yet.
    first: u32,
    next: u32,
    /// The index of each frame's word in the window.
    indices: [u8; FRAMES],
}

/// The addresses of the probe's context, and of the saved registers at the top of the stack.
#[derive(Clone, Copy)]
struct Bounds {
    bottom: Context,
    top: Context,
}

/// Writes the kernel's frames of the task that is leaving this CPU, and returns their number.
#[inline(never)]
pub fn kernel_stack(context: Context, frames: &mut [u64; KERNEL_FRAMES]) -> usize {
    let saved = TypedTask::current().registers();
    let call: u32 = saved.read(Field::RegistersCallNumber);
    // The threads of a pool have their stack pointers at the same place in a page.
    let within_page = saved.read::<u64>(Field::RegistersSp) % PAGE_BYTES as u64;
    let place = (u64::from(call) << 32 | within_page).wrapping_mul(HASH_MULTIPLIER) | 1;
    let known = entry(SWITCH_STACKS.get_ptr_mut((place >> 40) as u32 % PLACES as u32));
    // arm64 follows frame pointers, which is as cheap.
    let window = entry(SWITCH_WINDOW.get_ptr_mut(0)).filter(|_| !arch::is_arm64());
    let (Some(known), Some(window)) = (known, window) else {
        return sys::kernel_stack(context, frames) / 8;
    };
    let bounds = Bounds { bottom: context, top: saved.raw() };
    let is_there = known.place == place && known.is_on_stack(window, bounds);
    known.uses += u64::from(is_there);
    if is_there && known.uses > AGREEMENTS_TO_TRUST && !known.uses.is_multiple_of(USES_PER_CHECK) {
        frames[..FRAMES].copy_from_slice(&known.frames);
        return known.depth as usize % KERNEL_FRAMES;
    }
    let depth = sys::kernel_stack(context, frames) / 8;
    if known.place == place && is_there != known.has_frames(frames) {
        if is_there && known.uses > AGREEMENTS_TO_TRUST {
            status::lose(Loss::KernelStackInDoubt, USES_PER_CHECK - 1);
        }
        known.place = 0;
    }
    window.misses += u64::from(!is_there);
    if !is_there && window.misses >= MISSES_PER_SEARCH && (2..FRAMES).contains(&depth) {
        window.misses = 0;
        known.frames.copy_from_slice(&frames[..FRAMES]);
        known.depth = depth as u32;
        known.uses = 0;
        known.place = if known.find_words(window, bounds) { place } else { 0 };
    }
    depth
}

impl Window {
    #[inline(always)]
    fn fill(&mut self, Bounds { bottom, top }: Bounds, words: u32) {
        sys::read_kernel_start(&mut self.words, 8 * words, bottom as u64);
        self.words[OUTERMOST] = read_kernel((top as u64).wrapping_sub(8));
    }
}

// The comparisons have no branches, which would multiply the verifier's paths.
impl Known {
    #[inline(never)]
    fn is_on_stack(&self, window: &mut Window, bounds: Bounds) -> bool {
        window.fill(bounds, self.length);
        let mut checked = (1u64 << (self.depth % 32)).wrapping_sub(1 << (self.first % 32));
        let mut differences = 0;
        for (frame, index) in self.frames.iter().zip(&self.indices) {
            let word = window.words[usize::from(*index)];
            differences |= (frame ^ word).wrapping_mul(opaque(checked as usize & 1) as u64);
            checked >>= 1;
        }
        opaque(differences as usize) == 0
    }

    /// The unwinder leaves zeros after the last frame.
    #[inline(always)]
    fn has_frames(&self, frames: &[u64; KERNEL_FRAMES]) -> bool {
        let differences = self.frames.iter().zip(frames).fold(0, |all, (a, b)| all | a ^ b);
        opaque(differences as usize) == 0
    }

    /// Looks for each frame's word, from the innermost up. Returns whether all are there.
    #[inline(never)]
    fn find_words(&mut self, window: &mut Window, bounds: Bounds) -> bool {
        let bytes = sys::address_of(bounds.top).wrapping_sub(sys::address_of(bounds.bottom));
        let words = (bytes / 8).min(OUTERMOST as u64) as u32;
        window.fill(bounds, words);
        self.first = 0;
        self.next = 0;
        iterate(words, (), |(), index| {
            let word = window.words[opaque(index as usize) % WORDS];
            if self.next == 0
                && let Some(first) =
                    self.frames[..=PROBE_FRAMES].iter().position(|frame| *frame == word)
            {
                self.first = first as u32;
                self.next = first as u32;
            }
            let next = opaque(self.next as usize).min(FRAMES - 1);
            if self.frames[next] == word {
                self.indices[next] = index as u8;
                self.length = index + 1;
                self.next += 1;
            }
            self.next + 1 < self.depth
        });
        let last = opaque(self.next as usize).min(FRAMES - 1);
        self.indices[last] = OUTERMOST as u8;
        self.next + 1 == self.depth && self.frames[last] == window.words[OUTERMOST]
    }
}
