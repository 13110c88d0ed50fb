//! A run's record counts towards its workspace's storage quota, as its outputs do.

use serde_json::{Value, json};

use crate::model::{Problem, Run, Status};
use crate::store::Allowance;
use crate::text::without_middle;

/// What a record takes besides its code and what the code printed.
const BARE_RECORD_BYTES: u64 = 2 << 10;
/// Set aside for the result when a run is accepted, so that a short one always fits.
const SHORT_RESULT_BYTES: u64 = 6 << 10;
/// Of each text of a result that does not fit.
const KEPT_BYTES: usize = 400;
const KEPT_SKIPPED: usize = 3;

/// Room for the record of a run that has been accepted.
pub struct RecordQuota {
    pub allowance: Allowance,
    first_record_bytes: u64,
}

impl RecordQuota {
    pub async fn reserve(allowance: Allowance, code: &str) -> Result<Self, Problem> {
        let first_record_bytes = code.len() as u64 + BARE_RECORD_BYTES;
        match allowance.take_for_record(first_record_bytes + SHORT_RESULT_BYTES).await? {
            Some(shortage) => Err(shortage.refuse("another run's record")),
            None => Ok(Self { allowance, first_record_bytes }),
        }
    }

    pub fn note_first_record_stored(&self) {
        self.allowance.settle(self.first_record_bytes);
    }

    /// Cuts a result that does not fit down to its ends, and says so in it.
    pub async fn fit(&self, run: &mut Run) -> Result<(), Problem> {
        let texts = (&run.stdout, &run.stderr, &run.value, &run.skipped, &run.hint, &run.additional_context);
        let bytes =
            serde_json::to_vec(&(texts, &run.displays, &run.exception)).expect("a result is plain data").len() as u64;
        let Some(excess) = bytes.checked_sub(SHORT_RESULT_BYTES) else { return Ok(()) };
        let Some(shortage) = self.allowance.take_for_record(excess).await? else { return Ok(()) };

        run.truncated |= run.stdout.len().max(run.stderr.len()) > KEPT_BYTES;
        for text in
            [&mut run.stdout, &mut run.stderr].into_iter().chain(&mut run.additional_context).chain(&mut run.hint)
        {
            *text = without_middle(text, KEPT_BYTES);
        }
        let value = if let Value::String(text) = &run.value { text.clone() } else { run.value.to_string() };
        if value.len() > KEPT_BYTES {
            run.value = json!(without_middle(&value, KEPT_BYTES));
            run.value_is_repr = true;
        }
        run.displays.clear();
        run.exception = None;
        run.skipped.truncate(KEPT_SKIPPED);
        if matches!(run.summary.status, Status::Succeeded | Status::Failed) {
            run.summary.status = Status::StorageExceeded;
            run.reason = Some(format!("The code has ended, and what it printed or returned does not fit {shortage}."));
            run.hint = Some(shortage.remedy().to_owned());
        }
        Ok(())
    }
}
