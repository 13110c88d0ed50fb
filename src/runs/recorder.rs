//! Writes a run's record: once when the run is admitted, and again with its result.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::context::Context;
use crate::model::{Code, Name, Problem, Run};
use crate::store::Retry;

pub struct Recorder {
    context: Arc<Context>,
    /// Lost runs whose records still say `running`, because the store could not be written. Readers get them from here.
    unrecorded: Mutex<HashMap<Name, Run>>,
}

impl Recorder {
    pub(super) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), unrecorded: Mutex::default() })
    }

    /// Returns false, and stores nothing, if another request has used the idempotency key.
    pub(super) async fn insert(
        &self,
        run: &mut Run,
        code: &str,
        retry: Option<&Retry>,
        is_durable: bool,
    ) -> Result<bool, Problem> {
        run.take_headline_from(code);
        let inserted = self.context.store.insert_run(run, code, retry, is_durable).await.map_err(Problem::from);
        // On Postgres the row may be there although the answer was lost. It would then say `running` for good.
        if let Err(problem) = &inserted
            && self.context.store.is_shared()
        {
            self.record_as_lost(run, problem).await;
        }
        inserted
    }

    /// For a run whose record was inserted without its code.
    pub(super) async fn store_code(&self, run: &mut Run, code: &str) -> Result<(), Problem> {
        run.take_headline_from(code);
        check_still_ours(self.context.store.set_code_of_run(run, code).await?)
    }

    pub(super) async fn store_result(&self, run: &Run) -> Result<(), Problem> {
        check_still_ours(self.context.store.update_run(run).await?)
    }

    /// Deletes the record of a run that is refused after it was admitted.
    pub(super) async fn withdraw(&self, run: &mut Run, refusal: &Problem) {
        if self.context.store.withdraw_run(&run.summary.id).await.is_err() {
            self.record_as_lost(run, refusal).await;
        }
    }

    /// A result that cannot be stored is not reported either, so this also empties it.
    pub(super) async fn record_as_lost(&self, run: &mut Run, cause: &Problem) {
        run.stdout.clear();
        run.stderr.clear();
        run.value = Value::Null;
        run.outputs.clear();
        run.skipped.clear();
        run.additional_context = None;
        run.mark_lost(format!("The run's result could not be stored: {}", cause.message));
        self.unrecorded.lock().unwrap().insert(run.summary.id.clone(), run.clone());
        self.retry_unrecorded().await;
    }

    pub(super) fn unrecorded(&self, id: &Name) -> Option<Run> {
        self.unrecorded.lock().unwrap().get(id).cloned()
    }

    /// For housekeeping.
    pub async fn retry_unrecorded(&self) {
        let unrecorded: Vec<_> = self.unrecorded.lock().unwrap().values().cloned().collect();
        for run in unrecorded {
            self.context.store.discard_packs(std::slice::from_ref(&run.summary.id)).await;
            if self.context.store.update_run(&run).await.is_err() {
                return;
            }
            self.unrecorded.lock().unwrap().remove(&run.summary.id);
        }
    }
}

fn check_still_ours(is_ours: bool) -> Result<(), Problem> {
    if is_ours { Ok(()) } else { Err(Problem::new(Code::StoreFailed, "its replica had been taken for dead", "")) }
}
