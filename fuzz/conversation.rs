//! The protocols of `requests`. A conversation's first request decides which a run is of.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tracer::fuzz::conversation(bytes);
});
