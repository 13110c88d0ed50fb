//! For `scripts/fuzz`. An input's first byte chooses the target.

#![no_main]

mod targets;

libfuzzer_sys::fuzz_target!(|input: &[u8]| match input {
    [b'f', said @ ..] => drop(targets::frames(said)),
    [b't', text @ ..] =>
        drop(String::from_utf8_lossy(text).split_once('\u{1}').map(|(code, value)| targets::template(code, value))),
    _ => {}
});
