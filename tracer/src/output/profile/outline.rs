//! How much of each stack a flame graph draws.
//!
//! Its base is at the bottom, so a few deep stacks would push all that matters out of view. The
//! graph ends a little above the height that nearly all of its width stays under.

use std::ops::Range;

/// A frame with less than this share of the width is not drawn.
pub const MIN_SHARE: f64 = 0.0001;
/// Stacks that have no more than this share of the width between them are thin towers.
const TOWERS_SHARE: f64 = 0.02;
/// Towers get so many rows above the rest.
const HEADROOM: usize = 8;
/// So many rows fit on any screen, and are never cut.
const LEAST_HEIGHT: usize = 32;
/// A larger graph would stall a browser, and the text from which it is drawn would fill memory.
const MAX_BOXES: usize = 1_000_000;
const MAX_TEXT_BYTES: usize = 1 << 30;

pub struct Outline {
    /// How many frames of each stack matter: those that are drawn, and the first that is too
    /// narrow.
    pub depths: Vec<usize>,
    /// Stacks that would be drawn higher than this are cut there.
    pub height: usize,
}

impl Outline {
    /// Works out how much of each stack to draw. It takes sorted stacks with their widths, and the
    /// labels that their numbers stand for.
    pub fn of(stacks: &[(&[u32], u64)], labels: &[String]) -> Self {
        let width = |range: &Range<usize>| {
            stacks[range.clone()].iter().map(|(_, width)| width).sum::<u64>() as f64
        };
        let total = width(&(0..stacks.len()));
        let mut depths: Vec<_> = stacks.iter().map(|(frames, _)| frames.len()).collect();
        // Each box in a row is the range of the stacks that go through it.
        let mut row: Vec<_> = std::iter::once(0..stacks.len()).collect();
        let mut boxes = 0;
        let mut text_bytes = 0;
        let mut height = usize::MAX;
        let mut depth = 0;
        while !row.is_empty() && depth < height {
            let mut next_row = Vec::new();
            for parent in row {
                let mut start = parent.start;
                for group in stacks[parent].chunk_by(|a, b| a.0.get(depth) == b.0.get(depth)) {
                    let child = start..start + group.len();
                    start = child.end;
                    let Some(&label) = group[0].0.get(depth) else { continue };
                    text_bytes += group.len() * (labels[label as usize].len() + 1);
                    if width(&child) < MIN_SHARE * total {
                        depths[child].fill(depth + 1);
                    } else {
                        next_row.push(child);
                    }
                }
            }
            row = next_row;
            boxes += row.len();
            if boxes > MAX_BOXES || text_bytes > MAX_TEXT_BYTES {
                height = depth;
            } else if row.iter().map(width).sum::<f64>() <= TOWERS_SHARE * total {
                height = height.min(LEAST_HEIGHT.max(depth + HEADROOM));
            }
            depth += 1;
        }
        Self { depths, height }
    }
}

#[test]
fn only_thin_towers_are_cut() {
    let deep = [0; 200];
    let height = |stacks: &[(&[u32], u64)]| Outline::of(stacks, &["f".into()]).height;
    assert_eq!(height(&[(&deep[..3], 995), (&deep, 5)]), LEAST_HEIGHT);
    assert_eq!(height(&[(&deep[..50], 995), (&deep, 5)]), 50 + HEADROOM);
    assert!(height(&[(&deep[..3], 950), (&deep, 50)]) >= deep.len());
}
