//! What must be true of a hook or an action.

use super::validator::Validator;
use crate::hooks::{self, Schedule};
use crate::model::{
    Definition, EventName, Handler, Kind, Language, LimitRequest, Origin, PathSet, Problem, Size, check_variables,
};
use crate::python::{self, Dialect};

const HOME_SIZES: std::ops::RangeInclusive<Size> = Size(64 << 10)..=Size::megabytes(64);
const PAGE_BYTES: usize = 4096;

impl Validator<'_> {
    pub(super) fn handler(&mut self, kind: Kind, handler: &Handler, origin: &Origin) {
        let event = handler.event;
        if event.kind() != kind {
            let hint = match kind {
                Kind::Hook => "Write `kind: Action`.",
                _ => "Write `kind: Hook`, with `async: true` if it is only to be told.",
            };
            return self.refuse(origin, "event", format!("{event} is an event for {}s", event.kind()), hint);
        }
        for (key, reason) in misplaced_keys(handler) {
            self.refuse(origin, key, format!("`{key}` means nothing here: {reason}"), "Remove it.");
        }
        let schedule = || match Schedule::of(handler)?.next_after(jiff::Timestamp::now()) {
            Some(_) => Ok(()),
            None => Err(Problem::invalid("the schedule's time never comes", "Check its day and month.")),
        };
        for (key, finding) in [
            ("matcher", handler.matcher.as_deref().map_or(Ok(()), |pattern| hooks::matcher::check(pattern, event))),
            ("schedule", if event == EventName::ScheduledRun { schedule() } else { Ok(()) }),
            ("timeout", LimitRequest { timeout: handler.timeout, ..Default::default() }.check_within(self.ceiling)),
            ("home", check_home(handler)),
            ("variables", check_variables(&handler.variables)),
        ] {
            if let Err(problem) = finding {
                self.mistakes.add(origin.of_key(key), problem);
            }
        }
        if handler.environment.as_ref().is_some_and(|name| !name.is_default())
            && !self.catalog.allows_custom_environments()
        {
            self.mistakes.add(origin.of_key("environment"), self.catalog.custom_environments_refusal());
        }
        self.check_network(&handler.network, origin);
        self.check_unread(handler.file.as_ref().or(handler.home.from.as_ref()), origin);
        match (&handler.url, handler.destination()) {
            (None, _) => self.handler_code(handler, origin),
            (Some(_), None) => {
                self.refuse(
                    origin,
                    "url",
                    "`url` is not a plain http or https address",
                    "Write one with no user or password.",
                );
            }
            _ => {}
        }
    }

    fn handler_code(&mut self, handler: &Handler, origin: &Origin) {
        let Some(code) = self.code(handler.code.as_deref(), origin) else { return };
        let is_action = handler.event.kind() == Kind::Action;
        if is_action && !["handle", "export"].iter().any(|word| code.contains(word)) {
            let hint = "Define `async def handle(event, ctx)` or `async function handle(event, ctx)`.";
            return self.refuse(origin, "code", "the action has no `handle`", hint);
        }
        if let Some(language) = hooks::language(handler).filter(|_| !is_action)
            && let Err(problem) = hooks::entry::find(language, code)
        {
            return self.mistakes.add(origin.of_key("code"), problem);
        }
        match hooks::language(handler) {
            None => self.refuse(
                origin,
                "code",
                "the code's language is not clear",
                "Give `language`: bash, python or javascript.",
            ),
            Some(Language::Bash) if is_action => {
                self.refuse(origin, "language", "an action cannot be bash", "Use python or javascript.")
            }
            Some(Language::Python) => {
                let dialect = Dialect {
                    is_python_3_11: handler.environment.is_none(),
                    allows_return: false,
                    allows_await: !is_action,
                };
                if let Err(fault) = python::with_tree(code, dialect, |_| ()) {
                    self.mistakes
                        .add(origin.of_code_line(fault.line), Problem::invalid(fault.message, "Correct the code."));
                }
            }
            Some(_) => {}
        }
    }

    /// A mistyped name would leave an agent unguarded.
    pub(super) fn agents_of(&mut self, definition: &Definition, handler: &Handler, origin: &Origin) {
        let named =
            handler.agents.iter().map(|name| ("agents", name)).chain(handler.agent.iter().map(|name| ("agent", name)));
        for (key, name) in named {
            if let Err(problem) = self.catalog.definition(Kind::Agent, name) {
                let message =
                    format!("{}, and the {} `{}` needs it", problem.message, definition.key().0, handler.name);
                self.mistakes.add(origin.of_key(key), Problem { message, ..problem });
            }
        }
    }
}

fn misplaced_keys(handler: &Handler) -> impl Iterator<Item = (&'static str, &'static str)> {
    let is_hook = handler.event.kind() == Kind::Hook;
    let has_url = handler.url.is_some();
    let is_scheduled = handler.event == EventName::ScheduledRun;
    let is_blocking = handler.is_blocking();
    let not_blocking = "nothing waits for its answer";
    let no_code = "a `url` takes the place of code";
    [
        ("matcher", handler.matcher.is_some() && handler.event.subject_field().is_none(), "the event names no tool"),
        ("async", handler.is_async && !is_hook, "every action is async"),
        ("order", handler.order.is_some() && !is_blocking, not_blocking),
        ("on_error", handler.on_error.is_some() && !is_blocking, not_blocking),
        ("reads_output", !handler.reads_output && !handler.event.offers_result(), "the event offers no output"),
        ("agent", handler.agent.is_some() && is_hook, "a hook calls no tools, and `agents` lists whom it applies to"),
        ("agents", !handler.agents.is_empty() && is_scheduled, "`agent` names whom a scheduled action acts as"),
        ("schedule", handler.schedule.is_some() && !is_scheduled, "only scheduled_run has one"),
        ("timezone", handler.timezone.is_some() && !is_scheduled, "only a schedule has one"),
        ("url", has_url && !is_hook, "only a hook can be an address"),
        ("signing_secret", handler.signing_secret.is_some() && !handler.has_key(), "there is no `url` or webhook"),
        ("code", has_url && handler.code.is_some(), no_code),
        ("language", has_url && handler.language.is_some(), no_code),
        ("variables", has_url && !handler.variables.is_empty(), no_code),
        ("secrets", has_url && !handler.secrets.is_empty(), "`signing_secret` names the key of a `url`"),
        ("home", has_url && !handler.home.is_plain(), no_code),
    ]
    .into_iter()
    .filter_map(|(key, is_misplaced, reason)| is_misplaced.then_some((key, reason)))
}

fn check_home(Handler { home, .. }: &Handler) -> Result<(), Problem> {
    if !HOME_SIZES.contains(&home.cap()) {
        let message = format!("a home has {} to {}", HOME_SIZES.start(), HOME_SIZES.end());
        return Err(Problem::invalid(message, "Send larger data to a server of your own."));
    }
    if let Some(path) =
        home.files.keys().chain(&home.folders).find(|path| path.starts_with("~/") || path.starts_with("$HOME/"))
    {
        return Err(Problem::invalid(
            format!("the path {:?} is below the home already", &**path),
            "Leave its first part out.",
        ));
    }
    let mut paths = PathSet::default();
    if let Err(name) = home.files.keys().try_for_each(|path| paths.insert(path)) {
        return Err(Problem::invalid(format!("{name:?} is both a file and a folder"), "Rename one."));
    }
    let pages = home.files.values().map(|text| text.len() / PAGE_BYTES + 1).sum::<usize>() + home.folders.len();
    if (pages * PAGE_BYTES) as u64 >= home.cap().0 {
        return Err(Problem::invalid(
            format!("the seeds fill the home's {}", home.cap()),
            "Seed less, or raise `home.size`.",
        ));
    }
    Ok(())
}
