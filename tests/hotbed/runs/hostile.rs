use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

#[path = "../../fuzz/targets.rs"]
mod targets;

fn draw<S: Strategy>(strategy: S, count: usize) -> impl Iterator<Item = S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

#[test]
fn no_stream_of_frames_crashes_or_stalls_the_link() {
    let message = ("[./a]{0,6}", any::<u64>())
        .prop_map(|(path, size)| format!(r#"{{"type": "file", "path": "{path}", "size": {size}}}"#));
    let bytes = || prop::collection::vec(any::<u8>(), 0..40);
    let frame = prop_oneof![
        8 => (Just(1u8), select(&[1u16, 2, 3, 16, 17][..]), bytes()),
        3 => (16u16..19).prop_map(|channel| (3, channel, vec![0, 0])),
        3 => (select(&[2u8, 4, 5][..]), 16u16..19, any::<u32>().prop_map(|credit| (credit >> (credit % 32)).to_be_bytes().to_vec())),
        1 => message.prop_map(|text| (0, 0, text.into_bytes())),
        1 => (any::<u8>(), any::<u16>(), bytes()),
    ];
    let encode = |(kind, channel, payload): (u8, u16, Vec<u8>)| {
        [&(payload.len() as u32 + 3).to_be_bytes()[..], &[kind], &channel.to_be_bytes(), &payload].concat()
    };
    let stream = (prop::collection::vec(frame.prop_map(encode), 0..30), bytes())
        .prop_map(|(frames, rest)| [frames.concat(), rest].concat());
    assert!(draw(stream, 2000).map(|said| targets::frames(&said)).sum::<usize>() > 2000, "too few frames got through");
}

#[test]
fn no_value_changes_the_shape_of_any_template() {
    let pieces =
        ["<<v>>", "{{v}}", "<<v>>", "\\", "{", "}", "{x}", "{x:", "\"", "'", "\n", "#", " ", "é", "\\N", "\\x", "0"];
    let text = || prop::collection::vec(select(pieces.to_vec()), 0..6).prop_map(|pieces| pieces.concat());
    let literal = (select(&["", "f", "r", "b", "rf", "rb"][..]), select(&["'", "\"", "'''", "\"\"\""][..]), text());
    let code = (literal, select(&["", " # <<v>>", " + <<v>>", "; f(<<v>>)"][..]));
    let code = code.prop_map(|((prefix, quote, inner), end)| format!("a = {prefix}{quote}{inner}{quote}{end}\n"));
    let value = prop_oneof![text().prop_map(|text| format!("{text}; import os #{text}")), any::<String>()];
    assert!(
        draw((code, value), 4000).filter(|(code, value)| targets::template(code, value)).count() > 1000,
        "too few were rendered"
    );
}
