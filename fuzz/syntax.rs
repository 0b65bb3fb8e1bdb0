//! D's parser alone.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tracer::fuzz::script_syntax(bytes);
});
