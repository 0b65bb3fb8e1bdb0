//! From a frame's position to its line, in each format of line table that CPython has had.

pub mod format {
    /// `co_lnotab`: pairs of a step in bytes, and a step in lines that holds from there.
    pub const UNSIGNED_STEPS: u32 = 0;
    pub const SIGNED_STEPS: u32 = 1;
    /// 3.10: pairs of a length in bytes, and the step in lines that leads to that range.
    pub const RANGES: u32 = 2;
    /// From 3.11: entries whose first byte, and no other, has its top bit set.
    pub const LOCATIONS: u32 = 3;
}

const NO_LINE: u8 = 0x80;

crate::shared! {
    /// A search for the line of a position. It takes a table a byte at a time, as a kernel program
    /// must.
    pub struct Search {
        format: u32,
        /// In the table's own unit, as `end` is.
        position: u32,
        end: u32,
        lines: i32,
        /// How many bytes of a pair, or of an entry with a number, have been taken.
        taken: u32,
        number: u32,
    }
}

impl Search {
    /// Starts a search for `position`, given as the frame stores it. Returns `None` if the frame
    /// has not begun.
    #[inline(always)]
    pub fn new(format: u32, position: i32) -> Option<Self> {
        let position = u32::try_from(position).ok()?;
        let position = match format {
            format::RANGES => 2 * position,
            format::LOCATIONS => position / 2,
            _ => position,
        };
        Some(Self { format, position, end: 0, lines: 0, taken: 0, number: 0 })
    }

    /// Takes the next byte of the line table. Returns false once the line is known.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> bool {
        if self.format == format::LOCATIONS {
            return self.take_location(byte);
        }
        self.taken ^= 1;
        if self.taken == 1 {
            let start = self.end;
            self.end = start.wrapping_add(byte.into());
            return if self.format == format::RANGES { start } else { self.end } <= self.position;
        }
        self.advance(match self.format {
            format::UNSIGNED_STEPS => byte.into(),
            format::RANGES if byte == NO_LINE => 0,
            _ => byte.cast_signed().into(),
        });
        true
    }

    #[inline(always)]
    fn take_location(&mut self, byte: u8) -> bool {
        if byte & 0x80 != 0 {
            if self.end > self.position {
                return false;
            }
            self.end = self.end.wrapping_add(u32::from(byte & 7) + 1);
            let form = i32::from(byte >> 3 & 15);
            self.advance(if (10..=12).contains(&form) { form - 10 } else { 0 });
            self.taken = u32::from(form == 13 || form == 14);
            self.number = 0;
        } else if self.taken != 0 {
            self.number |=
                u32::from(byte & 0x3f).wrapping_shl(self.taken.wrapping_sub(1).wrapping_mul(6));
            self.taken = self.taken.wrapping_add(1);
            if byte & 0x40 == 0 {
                let magnitude = (self.number >> 1).cast_signed();
                self.advance(if self.number & 1 == 0 { magnitude } else { -magnitude });
                self.taken = 0;
            }
        }
        true
    }

    #[inline(always)]
    fn advance(&mut self, lines: i32) {
        self.lines = self.lines.wrapping_add(lines);
    }

    /// Returns whether the table so far covers the position. Before 3.10 the last line has no end.
    pub fn is_covered(&self) -> bool {
        self.end > self.position || self.format < format::RANGES
    }

    /// Returns the line that the search has reached, in a function that begins at `first_line`.
    #[inline(always)]
    pub fn line(&self, first_line: u32) -> u32 {
        first_line.wrapping_add(self.lines.max(0).cast_unsigned())
    }
}
