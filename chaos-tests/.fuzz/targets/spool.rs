#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(ysearch_chaos::fuzz::spool(input)));
