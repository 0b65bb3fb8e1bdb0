//! D's parser alone.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = tracer::fuzz::script_syntax(bytes));
