//! The records of calls count towards their workspace's storage quota.

use crate::model::{Call, Problem};
use crate::store::Allowance;

/// What the record of a call takes besides its event and what it printed.
pub const BARE_CALL_BYTES: u64 = 512;

/// Leaves out what a call printed and noted, and its event, unless they fit.
pub async fn fit_call(allowance: &Allowance, call: &mut Call, event: &mut Option<String>) -> Result<(), Problem> {
    let texts =
        serde_json::to_vec(&(&call.stdout, &call.stderr, &call.reason, &call.notes)).expect("a call is plain data");
    let bytes = texts.len() + event.as_ref().map_or(0, String::len);
    if let Some(shortage) = allowance.take_for_record(bytes as u64).await? {
        call.replace_output(&format!("[left out, since it does not fit {shortage}]"));
        call.notes.clear();
        *event = None;
    }
    Ok(())
}
