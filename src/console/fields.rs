//! Declares the fields of the editor's form for each kind of definition.

use super::widgets::Widget::{self, *};
use crate::model::Kind;

pub struct Field {
    /// The field's key in the definition. A nested key is written with a dot, as in `limits.memory`.
    pub path: &'static str,
    pub label: &'static str,
    pub widget: Widget,
    pub help: &'static str,
}

pub struct Group {
    pub title: &'static str,
    /// Whether the group is collapsed while none of its fields is set.
    pub is_optional: bool,
    pub fields: Vec<Field>,
}

fn field(path: &'static str, label: &'static str, widget: Widget, help: &'static str) -> Field {
    Field { path, label, widget, help }
}

fn group(title: &'static str, fields: impl IntoIterator<Item = Field>) -> Group {
    Group { title, is_optional: false, fields: fields.into_iter().collect() }
}

fn optional(title: &'static str, fields: impl IntoIterator<Item = Field>) -> Group {
    Group { is_optional: true, ..group(title, fields) }
}

pub fn groups(kind: Kind) -> Vec<Group> {
    match kind {
        Kind::Environment => environment(),
        Kind::Snippet => snippet(),
        Kind::Module => vec![group(
            "",
            [
                field("name", "Name", Line, "A file name such as helpers.py, which is imported as `helpers`"),
                code("Python"),
            ],
        )],
        Kind::Agent => agent(),
        Kind::Hook | Kind::Action => handler(kind),
        Kind::Workspace => Vec::new(),
    }
}

fn name() -> Field {
    field("name", "Name", Line, "")
}

fn code(help: &'static str) -> Field {
    field("code", "Code", Code, help)
}

fn network() -> Field {
    field(
        "network",
        "Network",
        Hosts,
        "One host a line, such as `api.example.com` or `db.internal:5432`, or `public`. Empty means none",
    )
}

fn secrets() -> Field {
    field("secrets", "Secrets", Secrets, "")
}

fn modules() -> Field {
    field("modules", "Modules", Several(Kind::Module), "")
}

fn environment() -> Vec<Group> {
    vec![
        group(
            "",
            [
                name(),
                field("description", "Description", Text, "What it is for. Tasks are matched against this"),
                field("instructions", "Instructions", Text, "Shown to the agent that chooses it"),
            ],
        ),
        group(
            "Image",
            [
                field("extends", "Starts from", Stored(Kind::Environment, "Bare Python"), ""),
                field("packages", "Libraries", Lines, "One requirement a line, such as `geopandas>=1`"),
                field("system_packages", "System packages", Words, "Debian's, such as `gdal-bin`"),
                field("image", "Remote image", Line, "Used as it is, in place of all the above. The operator sets it"),
            ],
        ),
        group(
            "Limits",
            [
                field("limits.memory", "Memory", Bytes, "Such as 4GB"),
                field("limits.storage", "Storage", Bytes, "Such as 1GB"),
                field("limits.timeout", "Time", Seconds, "Such as 5m"),
                field("limits.cpus", "Cores", Whole, ""),
                field("limits.processes", "Processes", Whole, ""),
            ],
        ),
        group(
            "Access",
            [
                network(),
                field(
                    "install",
                    "Runs may install",
                    Yaml,
                    "`true`, or a list such as `[polars, lightgbm]`. Empty means nothing",
                ),
                secrets(),
                modules(),
            ],
        ),
        optional(
            "Choosing, building and running",
            [
                field("examples", "Example tasks", Lines, "One a line. They help to choose it"),
                field("file_types", "File types", Words, "Such as `shp geojson`"),
                field("variables", "Variables", Texts, "One `NAME: value` a line"),
                field("timezone", "Time zone", Line, "Such as Europe/Paris. UTC unless given"),
                field("preload", "Preload", Words, "Modules to import once for many runs"),
                field("preload_on_use", "Preload on use", Words, "Modules to preload only for code that imports them"),
                field("base", "Base image", Line, "A Debian-based image to build on. The operator sets it"),
                field(
                    "indexes",
                    "Package indexes",
                    Yaml,
                    "Such as `- {url: https://example.com/simple, username: ci, password_secret: KEY}`",
                ),
                field("check", "Check", Code, "Code that `hotbed env verify` runs"),
                field("reuse", "Reuse a sandbox for later runs", Flag(true), ""),
                field("runtime", "Runtime", OneOf(&[("", "The engine's own"), ("runsc", "gVisor")]), ""),
            ],
        ),
    ]
}

fn snippet() -> Vec<Group> {
    let modes = OneOf(&[
        ("function", "Function: runs with parameters, and returns a value"),
        ("script", "Script: runs as it is stored"),
        ("guide", "Guide: an example for the agent to adapt"),
    ]);
    vec![
        group(
            "",
            [
                name(),
                field("description", "Description", Text, "Agents read this to decide when to use it"),
                field("mode", "Mode", modes, ""),
                field("environment", "Environment", Stored(Kind::Environment, ""), ""),
                code("Write `<<name>>` where a parameter goes"),
                field(
                    "parameters",
                    "Parameters",
                    Parameters,
                    "One with no default is required. Defaults and choices are JSON, or plain text for a string",
                ),
            ],
        ),
        optional("Secrets and modules", [secrets(), modules()]),
    ]
}

fn agent() -> Vec<Group> {
    vec![group(
        "",
        [
            name(),
            field("description", "Description", Text, ""),
            field("code", "May run code of its own", Flag(true), "Without this it can only call its snippets"),
            field("environments", "Environments", Several(Kind::Environment), "It always has `default` too"),
            field("snippets", "Snippets", Several(Kind::Snippet), ""),
            field("rate_limit", "Rate limit", Line, "Such as 60/min. Empty means none"),
        ],
    )]
}

fn handler(kind: Kind) -> Vec<Group> {
    let matcher =
        field("matcher", "Matcher", Line, "A regular expression for the tool's or goal's name. Empty matches all");
    let mut what =
        vec![name(), field("description", "Description", Text, ""), field("event", "Event", Event(kind), ""), matcher];
    let mut how = vec![
        field("timeout", "Timeout", Seconds, if kind == Kind::Hook { "10s unless given" } else { "5m unless given" }),
        field("environment", "Runs in", Stored(Kind::Environment, "The built-in image"), ""),
        field("agents", "Only for these agents", Several(Kind::Agent), ""),
        network(),
        secrets(),
        field("parallel", "Let calls overlap", Flag(false), "Its home then does not last"),
        field("home.size", "Home's size", Bytes, "8MB unless given"),
        field("home.folders", "Home's folders", Lines, "One a line"),
        field("home.files", "Home's files", Texts, "Such as `path: text`"),
        field(
            "signing_secret",
            "Signing secret",
            Line,
            "The name of a secret to use as the key of an address or a webhook",
        ),
    ];
    if kind == Kind::Hook {
        let languages = OneOf(&[
            ("bash", "Bash"),
            ("python", "Python"),
            ("javascript", "JavaScript"),
            ("", "None: it is an address"),
        ]);
        let on_error = OneOf(&[("", "Deny, if it is a guard or a filter"), ("allow", "Allow"), ("deny", "Deny")]);
        what.extend([
            field("language", "Language", languages, ""),
            code("The event is one line of JSON on stdin. Exit with 2 to deny"),
            field("url", "Address", Line, "The event is posted here, in place of code"),
        ]);
        let order = field("order", "Order", Whole, "Lowest first, and then by name");
        how.splice(
            ..0,
            [
                order,
                field("on_error", "If it fails", on_error, ""),
                field("async", "Only notify it", Flag(false), ""),
                field(
                    "reads_output",
                    "Give it stdout and stderr",
                    Flag(true),
                    "For PostToolUse. Without them, runs stream live and whole",
                ),
            ],
        );
    } else {
        let languages = OneOf(&[("", "As the code shows"), ("python", "Python"), ("javascript", "JavaScript")]);
        what.extend([
            field("schedule", "Schedule", Line, "Such as `0 8 * * MON`"),
            field("timezone", "Time zone", Line, "Such as Europe/Paris. UTC unless given"),
            field("agent", "Acts as", Stored(Kind::Agent, "The event's agent"), "`ctx.tools` has this agent's rights"),
            field("language", "Language", languages, ""),
            code("Define `async def handle(event, ctx)` or `async function handle(event, ctx)`"),
        ]);
    }
    what.push(field("variables", "Variables", Texts, "One `NAME: value` a line"));
    vec![group("", what), optional("How it is called", how)]
}
