//! The tools that choose an environment and run code.

use std::path::PathBuf;

use rmcp::model::{CallToolResult, ContentBlock, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Deserialize;

use super::server::Server;
use crate::agent_text::{CHOOSE_ENVIRONMENT, shorten};
use crate::client::Inputs;
use crate::model::{
    Duration, EnvironmentInfo, InputRequest, Name, Problem, RUN_CODE, RelativePath, Requirement, Run, RunLanguage,
    RunRequest, Selection, SessionInfo, Task,
};

const NAMED_ENVIRONMENTS: usize = 30;
const NAMED_LIBRARIES: usize = 80;
const SHOWN_GUIDES: usize = 3;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunCode {
    /// Python 3, as in a notebook's cell. The last expression is returned as the value.
    code: String,
    /// With bash, the code is a shell script, which has the same working folder and files.
    language: Option<RunLanguage>,
    environment: Option<Name>,
    /// What the code is for, in a sentence. In place of `environment`, which is then chosen by this and the imports.
    task: Option<String>,
    /// Files to put in the working folder.
    #[serde(default)]
    inputs: Vec<Input>,
    /// Files or folders of the user's machine to put there too, each under its base name.
    #[serde(default)]
    host_paths: Vec<PathBuf>,
    /// The text that input() reads.
    stdin: Option<String>,
    keep_state: Option<bool>,
    /// A name for the conversation. Calls with the same one share their variables and files.
    chat: Option<Name>,
    /// Seconds, if less than the environment's cap.
    #[schemars(with = "Option<f64>")]
    timeout: Option<Duration>,
    /// The id of a run that is still going on, to stop before this one.
    cancel: Option<Name>,
}

/// A name, and one of: text; base64; file; run with path.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The file's name in the working folder.
    name: RelativePath,
    text: Option<String>,
    base64: Option<String>,
    /// An id from upload_file.
    file: Option<Name>,
    /// An earlier run's id.
    run: Option<Name>,
    /// One of that run's outputs.
    path: Option<RelativePath>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choose {
    /// What is to be done, in a sentence.
    task: String,
    /// The names of the input files.
    #[serde(default)]
    files: Vec<String>,
    /// The code, if it is written.
    code: Option<String>,
}

impl Server {
    pub fn code_tools(&self, environments: &[EnvironmentInfo]) -> [Tool; 2] {
        let default = &environments[0];
        let libraries: Vec<_> = default.packages.iter().take(NAMED_LIBRARIES).map(Requirement::distribution).collect();
        let (state, keep_state) = match self.keeps_state {
            true => (
                "Variables and files last between calls.",
                "False runs this call afresh, without the others' variables and files.",
            ),
            false => (
                "Variables and files last between calls that give the same `chat`.",
                "True unless no `chat` is given. False runs this call afresh.",
            ),
        };
        let description = format!(
            "Run Python in a sandbox, and get what it prints, its last expression and the files that it writes to its \
             working folder. Charts and saved PNG or JPEG files come back as images. {state} \
             The default environment, whose network is {}: {} It has {}. {}",
            default.network,
            default.description.trim(),
            libraries.join(", "),
            default.install
        );
        let mut schema = self.schema::<RunCode>();
        schema["properties"]["keep_state"]["description"] = keep_state.into();
        let names: Vec<_> =
            environments.iter().take(NAMED_ENVIRONMENTS).map(|environment| &*environment.name).collect();
        schema["properties"]["environment"]["description"] =
            format!("One that {CHOOSE_ENVIRONMENT} names. Among them: {}.", names.join(", ")).into();
        let choose = "Find the environment whose libraries fit a task, with its instructions and examples. Call it before \
                      writing code that needs unusual libraries or file types.";
        [
            Tool::new(RUN_CODE, description, schema),
            Tool::new(CHOOSE_ENVIRONMENT, choose, self.schema::<Choose>())
                .annotate(ToolAnnotations::new().read_only(true)),
        ]
    }

    pub async fn run_code(&self, call: RunCode) -> Result<CallToolResult, Problem> {
        let RunCode { code, language, environment, task, inputs, host_paths, stdin, keep_state, chat, timeout, cancel } =
            call;
        if let Some(id) = cancel {
            self.client.post::<Run>(&format!("runs/{id}/cancel"), &()).await?;
        }
        // Models often give both a task and an environment. The environment wins.
        let task = task.filter(|_| environment.is_none());
        let request = RunRequest {
            code: Some(code),
            language: language.unwrap_or_default(),
            environment,
            task,
            stdin,
            keep_state: keep_state.unwrap_or(self.keeps_state || chat.is_some()),
            session_per_environment: true,
            chat,
            timeout,
            ..RunRequest::default()
        };
        self.run(request, inputs, host_paths).await
    }

    pub async fn run(
        &self,
        mut request: RunRequest,
        inputs: Vec<Input>,
        host_paths: Vec<PathBuf>,
    ) -> Result<CallToolResult, Problem> {
        let chat = request.chat.get_or_insert_with(|| self.chat.clone()).clone();
        request.inputs.extend(inputs.into_iter().map(|Input { name, text, base64, file, run, path }| InputRequest {
            text,
            base64,
            file,
            run,
            path,
            ..InputRequest::named(name)
        }));
        let host_paths: Vec<_> = host_paths.iter().map(|path| self.folders.admit(path)).collect::<Result<_, _>>()?;
        let run = self.client.run(&request, &Inputs::find(&host_paths)?).await?;
        if request.keep_state && chat == self.chat {
            self.own_sessions.lock().unwrap().insert(run.summary.chat.clone());
        }
        Ok(self.report(&run, &chat).await)
    }

    /// No client will use the server's default chat once the server has exited.
    pub async fn close_own_sessions(&self) {
        let client = self.client.clone().starting_nothing();
        let mut chats = std::mem::take(&mut *self.own_sessions.lock().unwrap());
        // Its first run may still be going on.
        chats.insert(self.chat.clone());
        for chat in chats {
            let _ = client.delete::<SessionInfo>(&format!("sessions/{chat}")).await;
        }
    }

    pub async fn choose_environment(&self, Choose { task, files, code }: Choose) -> Result<CallToolResult, Problem> {
        let chosen: Selection = self.client.post("select", &Task { task, code, files }).await?;
        let info: EnvironmentInfo = self.client.get(&format!("environments/{}", chosen.environment)).await?;
        let packages: Vec<_> = info.packages.iter().map(|package| package.without_hashes()).collect();
        let mut lines = vec![
            format!("environment: {}", chosen.environment),
            format!("reason: {}", chosen.reason),
            format!("packages: {}", shorten(&packages.join(", "))),
            format!("network: {}", info.network),
            format!("install: {}", info.install),
        ];
        lines.extend(chosen.instructions.iter().map(|text| format!("instructions: {}", shorten(text))));
        let guides = chosen.snippets.iter().take(SHOWN_GUIDES);
        lines.extend(guides.map(|guide| format!("example: {}\n{}", guide.description, shorten(&guide.code))));
        Ok(CallToolResult::success(vec![ContentBlock::text(lines.join("\n"))]))
    }
}
