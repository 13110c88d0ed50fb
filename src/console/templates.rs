//! The console's Handlebars templates. Values are HTML-escaped, except for HTML that another template has rendered,
//! such as the page's body in the layout.

use std::sync::LazyLock;

use handlebars::Handlebars;
use serde_json::Value;

macro_rules! templates {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("templates/", $name, ".hbs")))),*]
    };
}

static TEMPLATES: LazyLock<Handlebars> = LazyLock::new(|| {
    let mut all = Handlebars::new();
    all.set_strict_mode(true);
    // Indenting a partial would change the text of its `pre` and `textarea`.
    all.set_prevent_indent(true);
    all.register_helper("prose", Box::new(prose));
    all.register_helper("in_query", Box::new(in_query));
    for (name, text) in templates!(
        "layout",
        "sign_in",
        "refusal",
        "problem",
        "csrf",
        "overview",
        "list",
        "editor",
        "field",
        "parameter",
        "environment_panel",
        "snippet_panel",
        "agent_panel",
        "handler_panel",
        "call",
        "tokens",
        "secrets",
        "playground",
        "selection",
        "sessions",
        "audit",
        "libraries",
        "add_package",
        "runs/list",
        "runs/page",
        "runs/code",
        "runs/result",
        "runs/table",
        "runs/preview",
        "runs/chat",
        "runs/refusals"
    ) {
        all.register_template_string(name, text).expect("the embedded templates are valid");
    }
    all
});

pub fn render(template: &str, values: &Value) -> String {
    TEMPLATES.render(template, values).unwrap_or_else(|error| panic!("each template is given all its values: {error}"))
}

handlebars::handlebars_helper!(in_query: |text: str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());

/// A template helper that formats a message as a sentence, and renders text between backticks as code.
fn prose(
    call: &handlebars::Helper,
    _: &Handlebars,
    _: &handlebars::Context,
    _: &mut handlebars::RenderContext,
    page: &mut dyn handlebars::Output,
) -> handlebars::HelperResult {
    let text = call.param(0).and_then(|text| text.value().as_str()).unwrap_or_default();
    let (first, rest) = text.split_at(text.ceil_char_boundary(1.min(text.len())));
    let first = if text.starts_with("hotbed") { first.to_owned() } else { first.to_uppercase() };
    let stop = if text.is_empty() || text.trim_end().ends_with(['.', '?', '!']) { "" } else { "." };
    for (place, part) in format!("{first}{rest}{stop}").split('`').map(handlebars::html_escape).enumerate() {
        page.write(&if place % 2 == 1 { format!("<code>{part}</code>") } else { part })?;
    }
    Ok(())
}
