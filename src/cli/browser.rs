//! `hotbed console`.

use std::process::{Command, Stdio};

use serde_json::json;

use super::printer::Printer;
use crate::client::Client;
use crate::model::{Invitation, Problem};

pub async fn open_console(client: &Client, no_browser: bool, printer: &Printer) -> Result<(), Problem> {
    let Invitation { origin, path } = client.post("console", &()).await?;
    let url = format!("{}{path}", origin.as_deref().unwrap_or(client.address()));
    printer.result(&json!({"url": url}), |_| url.clone());
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or_else(|| usual.into()));
    browser.arg(&url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if no_browser || printer.is_json() || browser.spawn().is_err() {
        printer.note("open the link in a browser; it signs in once, within five minutes");
    }
    Ok(())
}
