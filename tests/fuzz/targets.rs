//! What must hold for any bytes. The fuzzer and the seeded tests both call these.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use hotbed::engine::Pipes;
use hotbed::guest::Endpoint;
use hotbed::guest::link::{self, Incoming, Link};
use hotbed::guest::protocol::FromGuest;
use hotbed::python::{self, Dialect};
use hotbed::template::Template;
use ruff_python_ast::token::TokenKind;
use ruff_text_size::Ranged;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};

/// Answers with as many bytes as the first that it reads asks for.
struct Talkative;

impl Endpoint for Talkative {
    fn serve(self: Arc<Self>, mut connection: DuplexStream) -> BoxFuture<'static, ()> {
        Box::pin(async move {
            let first = connection.read_u8().await.unwrap_or(0);
            let _ = connection.write_all(&vec![0; usize::from(first) << 11]).await;
        })
    }
}

/// A guest says this and goes. The link must end, and give neither more than was said nor a path out of its folder.
/// Returns how many frames it passed on.
pub fn frames(said: &[u8]) -> usize {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async {
        let mut link = Link::new(Pipes {
            stdin: Box::pin(tokio::io::sink()),
            stdout: Box::pin(std::io::Cursor::new(said.to_vec())),
        });
        link.tunnels.endpoint = Some(Arc::new(Talkative));
        let (mut count, mut bytes) = (0, 0);
        loop {
            match link.receive_or_time_out().await {
                Ok(Incoming::Data(channel, data)) => {
                    bytes += data.len();
                    link.repay(channel, link::cost(&data)).unwrap();
                }
                Ok(Incoming::Message(FromGuest::File { path, .. })) => {
                    assert!(
                        std::path::Path::new(&*path)
                            .components()
                            .all(|part| matches!(part, std::path::Component::Normal(_)))
                    );
                }
                Ok(_) => {}
                Err(link::LinkError::Stalled) => panic!("the link did not notice the end"),
                Err(_) => return count,
            }
            assert!(bytes <= said.len());
            count += 1;
            tokio::task::yield_now().await;
        }
    })
}

/// Code that `apply` takes either refuses a value or gives Python with the same lines, names and keywords as for a
/// harmless one. Returns whether it got as far as that.
pub fn template(code: &str, value: &str) -> bool {
    let name = "v".parse().unwrap();
    let template = || Template::new(code, &[&name]);
    let shape = |value: &str| {
        let rendered = template().render(&[value.into()]).ok()?;
        let words = python::with_tree(&rendered, Dialect::ANY, |tree| {
            let counts = |kind: TokenKind| {
                kind.is_keyword() || matches!(kind, TokenKind::Name | TokenKind::Newline | TokenKind::Semi)
            };
            let words = tree.tokens().iter().filter(|token| counts(token.kind())).map(|token| &rendered[token.range()]);
            // With these the renderer spells a string where no escape is allowed, or an empty one.
            Vec::from_iter(words.filter(|word| !["bytes", "fromhex", "decode", "s"].contains(word)).map(str::to_owned))
        });
        Some((rendered.matches('\n').count(), words.expect("what is rendered parses")))
    };
    let shapes = template().check(1, Dialect::ANY).ok().and_then(|_| shape("x").zip(shape(value)));
    shapes.inspect(|(harmless, given)| assert_eq!(harmless, given, "{code:?} with {value:?}")).is_some()
}
