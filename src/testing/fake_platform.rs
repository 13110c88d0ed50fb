//! A backend and an image delivery that need no engine.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::io::BufReader;

use super::fake_guest::FakeGuest;
use super::fake_world::FakeWorld;
use crate::context::{Context, Pending};
use crate::engine::Pipes;
use crate::guest::{Caps, EndCause, Instance, Sandbox, Scratch, Spec};
use crate::images::{Delivered, ImageDelivery, Recipe};
use crate::model::{Limits, Report, Size};
use crate::sandboxes::{Backend, Connector, Enforcement, WaitReason};
use crate::service::Platform;
use crate::updates::Updates;

const STREAM_BUFFER_BYTES: usize = 8 << 20;

struct Fake(Arc<FakeWorld>);

pub fn fake_platform(context: &Arc<Context>, world: &Arc<FakeWorld>) -> Platform {
    let backend = Connector::new("fake", world.clone(), async |world| Ok(Box::new(Fake(world)) as Box<dyn Backend>));
    Platform { backend, delivery: Arc::new(Fake(world.clone())), ..Platform::configured(context) }
}

impl Backend for Fake {
    fn start<'a>(&'a self, spec: &'a Spec, caps: Caps, _: &'a WaitReason) -> Pending<'a, Sandbox> {
        Box::pin(async move {
            let gate = self.0.start_gate.lock().unwrap().clone();
            if let Some(gate) = gate {
                self.0.gate(&gate).cancelled().await;
            }
            self.check().await?;
            let (ours, theirs) = tokio::io::duplex(STREAM_BUFFER_BYTES);
            let guest = FakeGuest::new(self.0.clone(), self.0.started_sandboxes(), theirs);
            self.0.guests.lock().unwrap().push(tokio::spawn(guest.serve()).abort_handle());
            let (stdout, stdin) = tokio::io::split(ours);
            let pipes = Pipes { stdin: Box::pin(stdin), stdout: Box::pin(BufReader::new(stdout)) };
            let mut sandbox = Sandbox::new(spec, caps, Scratch::Disk, Fake(self.0.clone()), pipes);
            sandbox.greet(&Default::default()).await.map(|()| sandbox)
        })
    }

    fn check(&self) -> Pending<'_, ()> {
        Box::pin(async { self.0.start_failure.lock().unwrap().clone().map_or(Ok(()), Err) })
    }

    fn diagnose<'a>(&'a self, _: Limits, _: &'a mut Report) -> BoxFuture<'a, Option<Enforcement>> {
        Box::pin(async { Some(Enforcement::default()) })
    }
}

impl Instance for Fake {
    fn stderr(&self) -> String {
        String::new()
    }

    fn is_resizable(&self) -> bool {
        true
    }

    fn set_memory(&mut self, _: Size) -> BoxFuture<'_, bool> {
        Box::pin(async { true })
    }

    fn end_cause(&mut self) -> BoxFuture<'_, EndCause> {
        Box::pin(async { self.0.end_cause.lock().unwrap().clone().unwrap_or(EndCause::Other(None)) })
    }
}

impl ImageDelivery for Fake {
    fn deliver<'a>(&'a self, recipe: &'a Arc<Recipe>, updates: &'a Updates) -> Pending<'a, Delivered> {
        self.deliver_foreign(recipe.reference(), updates)
    }

    fn deliver_foreign<'a>(&'a self, name: &'a str, _: &'a Updates) -> Pending<'a, Delivered> {
        let failure = self.0.build_failure.lock().unwrap().clone();
        Box::pin(async { failure.map_or(Ok(Delivered { image: name.to_owned(), is_new: false }), Err) })
    }

    fn deliver_to_builder<'a>(&'a self, _: &'a Arc<Recipe>, _: &'a Updates) -> Pending<'a, ()> {
        panic!("resolving packages takes an engine, so that is tested end to end")
    }

    fn pin_foreign<'a>(&'a self, name: &'a str, _: &'a Updates) -> Pending<'a, String> {
        Box::pin(async { Ok(name.to_owned()) })
    }

    fn refresh_foreign<'a>(&'a self, _: &'a str, _: &'a Updates) -> Pending<'a, bool> {
        Box::pin(async { Ok(false) })
    }

    fn has<'a>(&'a self, _: &'a str) -> Pending<'a, bool> {
        Box::pin(async { Ok(true) })
    }
}
