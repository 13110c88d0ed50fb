//! Mistakes in definitions.

use crate::model::Problem;
use crate::testing::*;

const GEO: &str = "kind: Environment\nname: geo\ndescription: Maps.\n";
const HELPERS: &str = "kind: Module\nname: helpers.py\ncode: x = 1\n";

#[tokio::test]
async fn a_mistake_names_its_file_its_line_and_what_was_meant() {
    let hotbed = TestService::new().await;
    let snippet = |rest: &str| format!("kind: Snippet\nname: s\nmode: script\n{rest}");
    let eleven: Vec<_> = (0..11).map(|_| "helpers.py").collect();
    // Each follows a first document, so its own line 1 is the file's line 5.
    for (yaml, cause, remedy) in [
        (format!("{GEO}pakages: [a]"), ":8: unknown key `pakages`", "`packages`"),
        (format!("{GEO}limits:\n  memroy: 1GB"), ":9: limits: unknown key `memroy`", "`memory`"),
        (format!("{GEO}secrets: [{{name: A, fiel: true}}]"), ":8: secrets[0]: unknown key `fiel`", "`file`"),
        ("kind: Enviroment\nname: a".to_owned(), ":5: kind: unknown value `Enviroment`", "`Environment`"),
        ("name: a".to_owned(), "missing key `kind`", "schema"),
        (format!("{GEO}limits: {{memory: 11GB}}"), ":8: a memory limit of 11 GB", "10 GB"),
        (format!("{GEO}limits:\n  timeout: soon"), ":9: limits.timeout: \"soon\" is not a duration", "30s"),
        (format!("{GEO}limits:\n\tmemory: 1GB"), ":9: ", "spaces"),
        (format!("{GEO}packages: pandas"), ":8: packages: invalid type", "list"),
        (format!("{GEO}packages:\n- a\n- pandas=2"), ":10: packages[1]: \"pandas=2\"", "pandas>=2"),
        (format!("{GEO}system_packages: ['jq; id']"), ":8: system_packages[0]", "gdal-bin"),
        (format!("{GEO}indexes: [{{url: 'https://a:b@example.com'}}]"), "holds credentials", "password_secret"),
        (format!("{GEO}name: again"), "duplicate", ""),
        (format!("{GEO}---\n{GEO}"), ":10: the environment `geo` is defined at ", "Rename"),
        (format!("{GEO}extends: geo"), ":8: `geo` extends itself", "extends"),
        (format!("{GEO}image: a\npackages: [b]"), ":8: `image` is used as it is", "`base`"),
        (format!("{GEO}requirements: absent.txt"), ":8: cannot read ", "path"),
        (format!("{GEO}modules: [helper.py]"), ":8: there is no module `helper.py`", "`helpers.py`"),
        (format!("{GEO}modules: {eleven:?}"), ":8: 11 modules", "Merge"),
        ("kind: Environment\nname: a".to_owned(), ":5: `description` is missing", "what it is for"),
        (
            "kind: Module\nname: json.py\ncode: ''".to_owned(),
            ":6: `json` is a module of the standard library",
            "another",
        ),
        (snippet("code: |\n  pass\n  def f(:\n"), ":10: syntax error", "code"),
        (snippet("code: |\n  return 1"), ":9: syntax error: `return` outside", "code"),
        (snippet("code: 'def f(): await g()'"), "`await` outside", "code"),
        (snippet("code: yield 1"), "`yield` outside", "code"),
        (snippet("code: 'def f(a, a): pass'"), "two parameters", "code"),
        (snippet("code: f(<<limit>>)"), "<<limit>> is not a declared parameter", "`parameters`"),
        (snippet("parameters: {n: {default: [.inf]}}\ncode: <<n>>"), "infinite", ""),
        (snippet("parameters: {n: integer}\ncode: <<n>>"), "{type: integer}", ""),
        (snippet("code: |\n  type A = int"), ":9: syntax error", "code"),
        (snippet("parameters: {region: {}}\ncode: pass"), ":8: the parameter `region` is never used", "<<region>>"),
        (
            snippet("parameters: {region: {}}\ncode: |\n  <<region>>\n  '{{regoin}}'"),
            ":11: {{regoin}} is not a declared parameter; did you mean `region`?",
            "",
        ),
        (
            snippet("parameters: {n: {type: integer, default: a}}\ncode: <<n>>"),
            ":8: the parameter `n` must be an integer",
            "default",
        ),
        (snippet("parameters: {n: {type: int}}\ncode: <<n>>"), "unknown value `int`", "`integer`"),
    ] {
        let problem = hotbed.apply_as(&hotbed.operator(), &format!("{HELPERS}---\n{yaml}")).await.expect_err(&yaml);
        let Problem { message, hint, .. } = &problem;
        assert!(
            message.contains("definitions.yaml:") && message.contains(cause) && hint.contains(remedy),
            "{problem:?}"
        );
    }
}

#[tokio::test]
async fn all_mistakes_are_reported_at_once() {
    let hotbed = TestService::new().await;
    assert_refused(
        hotbed.apply_as(&hotbed.operator(), &format!("{GEO}a: 1\n---\n{GEO}b: 1")).await,
        Code::InvalidInput,
        "2 mistakes",
    );
}

#[tokio::test]
async fn an_undeclared_placeholder_in_a_string_is_only_a_note() {
    let hotbed = TestService::new().await;
    for placeholder in ["<<city>>", "{{city}}", "{{ city }}"] {
        let applied = hotbed.apply(&format!("kind: Snippet\nname: s\nmode: script\ncode: f('{placeholder}')")).await;
        assert!(applied.notes[0].contains(&format!("{placeholder} is not a declared")), "{:?}", applied.notes);
    }
}

#[tokio::test]
async fn mistakes_in_hooks_and_actions_are_named_with_their_lines() {
    let hotbed = TestService::new().await;
    for (fields, part) in [
        (
            "kind: Hook\nevent: PreToolUse\nlanguage: bash\ncode: x\nmatcher: '*'",
            ":6: \"*\" is not a regular expression",
        ),
        ("kind: Hook\nevent: Stop\nlanguage: bash\ncode: x\nmatcher: a", ":6: `matcher` means nothing"),
        ("kind: Hook\nevent: Stopp\nlanguage: bash\ncode: x", "no event \"Stopp\""),
        ("kind: Hook\nevent: Stop\ncode: x", ":4: the code's language"),
        ("kind: Hook\nevent: Stop\nlanguage: python\ncode: |\n  x = 1\n  def", ":7: syntax error"),
        ("kind: Hook\nevent: email\nlanguage: bash\ncode: x", ":3: email is an event for actions"),
        ("kind: Hook\nevent: Stop\nurl: ftp://example.com", ":4: `url`"),
        ("kind: Hook\nevent: Stop\nurl: https://example.com\nagents: [nobody]", ":5: there is no agent `nobody`"),
        ("kind: Hook\nevent: Stop\nlanguage: bash\ncode: x\nhome: {files: {../a: b}}", "cannot name a file"),
        ("kind: Hook\nevent: Stop\nlanguage: python\ncode: 'def handle(e, c): 1'", ":5: nothing calls"),
        ("kind: Hook\nevent: Stop\nlanguage: bash\ncode: x\nhome: {folders: [~/a]}", ":6: the path"),
        ("kind: Action\nevent: alert\ncode: print(1)", ":4: the action has no `handle`"),
        ("kind: Action\nevent: scheduled_run\ncode: 'def handle(e, c): 1'", "`schedule` is missing"),
        ("kind: Action\nevent: scheduled_run\ncode: 'def handle(e, c): 1'\nschedule: 0 0 30 2 *", "never comes"),
        (
            "kind: Action\nevent: scheduled_run\ncode: 'def handle(e, c): 1'\nschedule: 0 0 * * *\ntimezone: Mars",
            "Mars",
        ),
    ] {
        let problem = hotbed.apply_as(&hotbed.operator(), &format!("name: x\n{fields}\n")).await.expect_err(fields);
        assert!(problem.message.contains(part), "{problem:?}");
    }
}
