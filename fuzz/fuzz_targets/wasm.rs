#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fettle_fuzz::wasm::check(input));
