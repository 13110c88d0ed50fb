//! What recent jobs have asked for, from which the number of spares and their imports follow.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::guest::{Caps, Sandbox, Spec};
use crate::model::Name;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const MAX_KINDS: usize = 256;
const MAX_COUNTED_IMPORTS: usize = 64;
const MAX_POPULAR: usize = 8;
/// Each job that imports a library leaves the counts of the earlier ones at this share.
const FADING: f64 = 0.99;
/// More than one recent use.
const POPULAR_COUNT: f64 = 1.2;

pub struct Demand {
    max_spares: usize,
    memory_span: Duration,
    /// The last used comes last.
    kinds: Mutex<VecDeque<Kind>>,
}

/// Jobs that could all use the same spare.
struct Kind {
    spec: Spec,
    caps: Caps,
    workspaces: BTreeSet<Name>,
    last_job: Instant,
    /// When jobs have used up a sandbox: by taking a spare, starting a new one, or opening a session.
    claims: VecDeque<Instant>,
    imports: Vec<(Vec<String>, f64)>,
    failed_start: Option<Instant>,
    /// The spares started since its last claim. Counting these ends any cycle of starting and evicting.
    spares_started: usize,
    /// The count also starts again whenever spares may have expired.
    counted_since: Instant,
}

pub struct SparesWanted {
    pub spec: Spec,
    pub caps: Caps,
    pub count: usize,
}

impl Demand {
    pub fn new(max_spares: usize, memory_span: Duration) -> Self {
        Self { max_spares, memory_span, kinds: Mutex::default() }
    }

    pub fn note_job(&self, workspace: &Name, sandbox: &Sandbox, is_claim: bool) {
        let mut kinds = self.kinds.lock().unwrap();
        let now = Instant::now();
        let place = kinds.iter().rposition(|kind| kind.spec == sandbox.spec && sandbox.can_take(kind.caps));
        let mut kind = place.and_then(|place| kinds.remove(place)).unwrap_or_else(|| Kind {
            spec: sandbox.spec.clone(),
            caps: sandbox.caps,
            workspaces: BTreeSet::new(),
            last_job: now,
            claims: VecDeque::new(),
            imports: Vec::new(),
            failed_start: None,
            spares_started: 0,
            counted_since: now,
        });
        kind.last_job = now;
        kind.workspaces.insert(workspace.clone());
        if sandbox.caps.memory >= kind.caps.memory {
            kind.caps = sandbox.caps;
        }
        if is_claim {
            kind.spares_started = 0;
            kind.claims.push_front(now);
            kind.claims.truncate(self.max_spares);
        }
        kinds.push_back(kind);
        if kinds.len() > MAX_KINDS {
            kinds.pop_front();
        }
    }

    pub fn note_imports(&self, spec: &Spec, steps: Vec<String>) {
        if steps.is_empty() {
            return;
        }
        let mut kinds = self.kinds.lock().unwrap();
        let Some(Kind { imports, .. }) = kinds.iter_mut().rfind(|kind| kind.spec == *spec) else { return };
        for (_, count) in imports.iter_mut() {
            *count *= FADING;
        }
        match imports.iter_mut().find(|(known, _)| *known == steps) {
            Some((_, count)) => *count += 1.0,
            None => imports.push((steps, 1.0)),
        }
        imports.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        imports.truncate(MAX_COUNTED_IMPORTS);
    }

    /// The most popular imports of its kind that the sandbox has not been asked to make yet.
    pub fn next_popular(&self, sandbox: &Sandbox) -> Option<Vec<String>> {
        let kinds = self.kinds.lock().unwrap();
        let kind = kinds.iter().rfind(|kind| kind.spec == sandbox.spec)?;
        let mut popular = kind.imports.iter().take(MAX_POPULAR).filter(|(_, count)| *count >= POPULAR_COUNT);
        popular.find(|(steps, _)| !sandbox.notes.popular_tried.contains(steps)).map(|(steps, _)| steps.clone())
    }

    /// The last used comes first. Each claim after the first adds two spares, so that they get ahead of a rising demand.
    pub fn spares_wanted(&self) -> Vec<SparesWanted> {
        let wanted = |kind: &Kind| SparesWanted {
            spec: kind.spec.clone(),
            caps: kind.caps,
            count: (2 * kind.claims.len()).saturating_sub(1).max(1).min(self.max_spares),
        };
        let may_try = |kind: &&Kind| {
            kind.spares_started <= wanted(kind).count
                && kind.failed_start.is_none_or(|when| when.elapsed() > PAUSE_AFTER_FAILURE)
        };
        self.kinds.lock().unwrap().iter().rev().filter(may_try).map(wanted).collect()
    }

    pub fn note_start(&self, spec: &Spec, caps: Caps) {
        for kind in self.kinds.lock().unwrap().iter_mut().filter(|kind| kind.spec == *spec && kind.caps == caps) {
            kind.spares_started += 1;
        }
    }

    pub fn note_failed_start(&self, spec: &Spec) {
        for kind in self.kinds.lock().unwrap().iter_mut().filter(|kind| kind.spec == *spec) {
            kind.failed_start = Some(Instant::now());
        }
    }

    pub fn has(&self, spec: &Spec) -> bool {
        self.kinds.lock().unwrap().iter().any(|kind| kind.spec == *spec)
    }

    pub fn forget(&self, is_forgotten: impl Fn(&Name, &Spec) -> bool) {
        self.kinds.lock().unwrap().retain_mut(|kind| {
            kind.workspaces.retain(|workspace| !is_forgotten(workspace, &kind.spec));
            !kind.workspaces.is_empty()
        });
    }

    pub fn expire(&self) {
        self.kinds.lock().unwrap().retain_mut(|kind| {
            kind.claims.retain(|claim| claim.elapsed() < self.memory_span);
            if kind.counted_since.elapsed() >= self.memory_span {
                (kind.spares_started, kind.counted_since) = (0, Instant::now());
            }
            kind.last_job.elapsed() < self.memory_span
        });
    }
}
