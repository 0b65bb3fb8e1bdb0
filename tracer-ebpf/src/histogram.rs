//! Log-linear buckets: 16 to each power of two, so a bucket's middle is within 3.2% of its values.

const SUB_BITS: u32 = 4;
const SUB_BUCKETS: u64 = 1 << SUB_BITS;

/// More than any value needs, and a power of two.
pub const BUCKETS: usize = 1024;

/// Returns the index of the bucket that holds `value`. Each value below 32 has its own.
#[inline(always)]
pub fn bucket(value: u64) -> u16 {
    // BPF cannot count leading zeros, and branches would multiply the verifier's paths.
    let mut shift = 0;
    for step in [32, 16, 8, 4, 2, 1] {
        let beyond = value >> shift >> step >> SUB_BITS;
        shift += (core::hint::black_box(beyond.wrapping_neg()) >> 63) * step;
    }
    (shift * SUB_BUCKETS + (value >> shift)) as u16
}

/// Returns the least and the greatest value of a bucket.
pub fn bounds(bucket: u16) -> (u64, u64) {
    let shift = (u64::from(bucket) / SUB_BUCKETS).saturating_sub(1);
    let least = (u64::from(bucket) - shift * SUB_BUCKETS) << shift;
    (least, least + ((1 << shift) - 1))
}
