//! What must be true of definitions before they are stored.

mod handlers;
mod validator;

pub use validator::Validator;

use crate::model::{
    Agent, Definition, Document, Environment, Kind, Mode, Module, ModuleName, Origin, Problem, Snippet, Workspace,
    check_variables,
};
use crate::python::{self, Dialect, Fault};
use crate::template::{self, Template};

const MAX_MODULES: usize = 10;
const MAX_DESCRIPTION_BYTES: usize = 2000;
const MIN_RETENTION: std::time::Duration = std::time::Duration::from_secs(3600);
const MAX_EXAMPLES: usize = 50;

impl Validator<'_> {
    pub fn check_content(&mut self, Document { definition, origin, .. }: &Document) {
        match definition {
            Definition::Environment(environment) => self.environment(environment, origin),
            Definition::Module(module) => self.module(module, origin),
            Definition::Snippet(snippet) => self.snippet(snippet, origin),
            Definition::Hook(handler) | Definition::Action(handler) => {
                self.handler(definition.key().0, handler, origin)
            }
            Definition::Agent(Agent { code: false, environments, .. }) if !environments.is_empty() => {
                let hint = "Remove `environments`: each snippet brings its own.";
                self.refuse(origin, "environments", "an agent with `code: false` has no use for environments", hint);
            }
            // A bare number counts seconds, which would delete at once what was meant to stay for days.
            Definition::Workspace(Workspace { retention: Some(time), .. }) if time.0 < MIN_RETENTION => {
                self.refuse(
                    origin,
                    "retention",
                    format!("a retention of {time} is shorter than an hour"),
                    "Write one such as 30d.",
                );
            }
            Definition::Agent(_) | Definition::Workspace(_) => {}
        }
    }

    /// Call this for every document of the catalog, since a change elsewhere can break one that stays as it is.
    pub fn check_references(&mut self, Document { definition, origin, .. }: &Document) {
        let (environment, modules) = match definition {
            Definition::Environment(environment) => {
                (environment.extends.as_ref().map(|name| ("extends", name)), &environment.modules)
            }
            Definition::Snippet(snippet) => (Some(("environment", &snippet.environment)), &snippet.modules),
            Definition::Agent(agent) => return self.assignments(agent, origin),
            Definition::Hook(handler) | Definition::Action(handler) => {
                self.agents_of(definition, handler, origin);
                (handler.environment.as_ref().map(|name| ("environment", name)), &Vec::new())
            }
            _ => return,
        };
        let (kind, name) = definition.key();
        let mut missing = |key, problem: Problem| {
            let message = format!("{}, and the {kind} `{name}` needs it", problem.message);
            self.mistakes.add(origin.of_key(key), Problem { message, ..problem });
        };
        for problem in modules.iter().filter_map(|name| self.catalog.module_code(name).err()) {
            missing("modules", problem);
        }
        let Some((key, wanted)) = environment.filter(|_| self.catalog.allows_custom_environments()) else { return };
        match self.catalog.environment(wanted) {
            Err(problem) => missing(key, problem),
            Ok(parent) if key == "extends" && parent.definition.image.is_some() && name != **wanted => {
                self.refuse(origin, key, format!("`{wanted}` is a ready image"), "Name that image as `base` instead.");
            }
            Ok(_) => {}
        }
    }

    fn assignments(&mut self, agent: &Agent, origin: &Origin) {
        let environments =
            agent.environments.iter().filter(|name| !name.is_default()).map(|name| (Kind::Environment, name));
        for (kind, name) in environments.chain(agent.snippets.iter().map(|name| (Kind::Snippet, name))) {
            if let Err(problem) = self.catalog.definition(kind, name) {
                let message = format!("{}, and the agent `{}` needs it", problem.message, agent.name);
                self.mistakes.add(origin.of_key(&format!("{kind}s")), Problem { message, ..problem });
            }
        }
    }

    fn environment(&mut self, environment: &Environment, origin: &Origin) {
        let sets_more = !environment.limits.is_empty()
            || !environment.preload.is_empty()
            || !environment.preload_on_use.is_empty()
            || !environment.variables.is_empty()
            || !environment.install.is_off()
            || environment.reuse.is_some()
            || environment.runtime.is_some();
        let is_custom = !environment.name.is_default() || environment.image_field().is_some() || sets_more;
        if is_custom && !self.catalog.allows_custom_environments() {
            self.mistakes.add(
                origin.of_key(environment.image_field().unwrap_or("name")),
                self.catalog.custom_environments_refusal(),
            );
        }
        if environment.description.trim().is_empty() && !environment.name.is_default() {
            self.refuse(
                origin,
                "description",
                "`description` is missing",
                "Say what it is for: tasks are matched against that.",
            );
        }
        if environment.description.len() > MAX_DESCRIPTION_BYTES || environment.examples.len() > MAX_EXAMPLES {
            let message = format!(
                "a description has at most {MAX_DESCRIPTION_BYTES} bytes, with at most {MAX_EXAMPLES} examples"
            );
            self.refuse(origin, "description", message, "Put details into `instructions`.");
        }
        match environment.image_field() {
            Some(other) if other != "image" && environment.image.is_some() => {
                let message = format!("`image` is used as it is, so `{other}` cannot go with it");
                self.refuse(origin, "image", message, "To install more on top of an image, name it as `base`.");
            }
            _ if environment.base.is_some() && environment.extends.is_some() => {
                self.refuse(origin, "base", "both `base` and `extends` are given", "Keep one.");
            }
            _ => {}
        }
        if environment.indexes.iter().any(|index| index.username.is_some() && index.password_secret.is_none()) {
            self.refuse(origin, "indexes", "an index has a `username` and no password", "Add `password_secret`.");
        }
        self.check_network(&environment.network, origin);
        if let Err(problem) = check_variables(&environment.variables) {
            self.mistakes.add(origin.of_key("variables"), problem);
        }
        if environment.timezone.is_some() && environment.variables.keys().any(|name| &**name == "TZ") {
            self.refuse(origin, "timezone", "both `timezone` and the variable TZ are given", "Keep `timezone`.");
        }
        if let Err(problem) = environment.limits.check_within(self.ceiling) {
            self.mistakes.add(origin.of_key("limits"), problem);
        }
        if let Some(Err(Fault { line, message })) = environment.check.as_ref().map(|code| parse(code)) {
            self.refuse(origin, "check", format!("line {line} of `check`: {message}"), "Correct the code.");
        }
        self.check_unread(environment.requirements.as_ref(), origin);
        self.check_module_count(&environment.modules, origin);
    }

    fn module(&mut self, module: &Module, origin: &Origin) {
        if python::is_standard_library(module.name.import_name()) {
            let message = format!("`{}` is a module of the standard library", module.name.import_name());
            self.refuse(origin, "name", message, "Give it another name.");
        }
        self.check_unread(module.file.as_ref(), origin);
        if let Some(Err(fault)) = self.code(module.code.as_deref(), origin).map(parse) {
            self.mistakes.add(origin.of_code_line(fault.line), Problem::invalid(fault.message, "Correct the code."));
        }
    }

    fn snippet(&mut self, snippet: &Snippet, origin: &Origin) {
        self.check_unread(snippet.file.as_ref(), origin);
        self.check_module_count(&snippet.modules, origin);
        if !self.catalog.allows_custom_environments() && !snippet.environment.is_default() {
            self.mistakes.add(origin.of_key("environment"), self.catalog.custom_environments_refusal());
        }
        for (name, parameter) in &snippet.parameters {
            if let Err(fault) = template::check_declaration(parameter) {
                let hint = "Make its `type`, `default` and `enum` agree. Text that looks like a number needs quotes.";
                self.refuse(origin, "parameters", format!("the parameter `{name}` {fault}"), hint);
            }
        }
        // A guide is read, not run, so it may leave gaps.
        let Some(code) = self.code(snippet.code.as_deref(), origin).filter(|_| snippet.mode != Mode::Guide) else {
            return;
        };
        let brings_python =
            self.catalog.environment(&snippet.environment).is_ok_and(|found| found.foreign_image().is_some());
        let dialect = Dialect {
            is_python_3_11: !brings_python,
            allows_return: snippet.mode == Mode::Function,
            allows_await: true,
        };
        let names: Vec<_> = snippet.parameters.keys().collect();
        match Template::new(code, &names).check(names.len(), dialect) {
            Err(faults) => {
                for fault in faults {
                    self.fault(fault, origin);
                }
            }
            Ok(unused) => {
                for name in unused.into_iter().map(|place| names[place]) {
                    let hint = format!("Write <<{name}>> in the code, or remove the parameter.");
                    self.refuse(origin, "parameters", format!("the parameter `{name}` is never used"), &hint);
                }
            }
        }
    }

    fn check_module_count(&mut self, modules: &[ModuleName], origin: &Origin) {
        if modules.len() > MAX_MODULES {
            let message = format!("{} modules are listed, and the most is {MAX_MODULES}", modules.len());
            self.refuse(origin, "modules", message, "Merge some, or publish them as a package.");
        }
    }

    fn fault(&mut self, Fault { line, message }: Fault, origin: &Origin) {
        let hint = "Correct the code. Only the names under `parameters` are placeholders.";
        self.mistakes.add(origin.of_code_line(line), Problem::invalid(message, hint));
    }
}

/// These are only notes, and not mistakes, since a string may be meant to hold `<<name>>`.
pub fn undeclared_placeholders(Document { definition, origin, .. }: &Document) -> Vec<String> {
    let Definition::Snippet(Snippet { mode: Mode::Script | Mode::Function, code: Some(code), parameters, .. }) =
        definition
    else {
        return Vec::new();
    };
    let found = Template::new(code, &parameters.keys().collect::<Vec<_>>()).undeclared.into_iter();
    found
        .map(|Fault { line, message }| format!("{}: {message}, so it stays as written", origin.of_code_line(line)))
        .collect()
}

fn parse(code: &str) -> Result<(), Fault> {
    python::with_tree(code, Dialect { allows_return: false, allows_await: false, ..Dialect::ANY }, |_| ())
}
