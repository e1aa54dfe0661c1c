//! Requests and answers under tokio: many tasks share one endpoint, and each awaits its own answer.
//!
//! Run it with `cargo run -p muslin-hosted --example tokio_requests`.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muslin_hosted::{Completion, Endpoint, Memory, Options, PeerId, Selector};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

const TASKS: usize = 100;
const MAX_MESSAGE: usize = 256;
const LINGER: Duration = Duration::from_secs(2);

/// Answers each request with its text in capitals, under the request's tag.
async fn serve(endpoint: &Endpoint) -> Result<()> {
    loop {
        endpoint.receive(Selector::ANY_TAG, vec![0u8; MAX_MESSAGE], 0)?;
        let done = endpoint.wait_async().await;
        let (peer, tag) = (done.peer.context("no sender")?, done.tag.context("no tag")?);
        endpoint.inject_tagged(peer, tag, text(done)?.to_uppercase().as_bytes())?;
    }
}

struct Client {
    endpoint: Endpoint,
    server: PeerId,
    /// A call's number is the tag of its messages, and the context of its operations.
    next_call: AtomicU64,
    callers: Mutex<HashMap<u64, oneshot::Sender<Completion<Memory>>>>,
}

impl Client {
    async fn call(&self, request: &str) -> Result<String> {
        let call = self.next_call.fetch_add(1, Ordering::Relaxed);
        let (caller, answer) = oneshot::channel();
        self.callers.lock().unwrap().insert(call, caller);
        self.endpoint.receive(Selector::tag(call), vec![0u8; MAX_MESSAGE], call)?;
        // A quiet send completes only if it fails, and then the caller gets that instead.
        let quiet = Options::new(call).quiet();
        self.endpoint.send_tagged(self.server, call, request.as_bytes().to_vec(), quiet)?;
        text(answer.await?)
    }

    /// Hands each completion to the task that waits for it.
    async fn dispatch(&self) {
        loop {
            let done = self.endpoint.wait_async().await;
            if let Some(caller) = self.callers.lock().unwrap().remove(&done.context) {
                // A caller that has gone wants no answer.
                let _unwanted = caller.send(done);
            }
        }
    }
}

fn text(done: Completion<Memory>) -> Result<String> {
    done.result?;
    Ok(str::from_utf8(&done.buffer.context("no buffer")?.to_vec()[..done.len])?.into())
}

async fn ask_from_many_tasks(client: &Arc<Client>) -> Result<()> {
    let mut tasks = JoinSet::new();
    for number in 0..TASKS {
        let client = Arc::clone(client);
        tasks.spawn(async move {
            let answer = client.call(&format!("hello from task {number}")).await?;
            ensure!(answer == format!("HELLO FROM TASK {number}"), "{number} got {answer:?}");
            Ok(())
        });
    }
    tasks.join_all().await.into_iter().collect()
}

#[tokio::main]
async fn main() -> Result<()> {
    let (server, endpoint) = (Endpoint::bind("127.0.0.1")?, Endpoint::bind("127.0.0.1")?);
    let client = Arc::new(Client {
        server: endpoint.add_peer(server.address())?,
        endpoint,
        next_call: AtomicU64::new(0),
        callers: Mutex::default(),
    });
    tokio::select! {
        failed = serve(&server) => failed?,
        () = client.dispatch() => {}
        asked = tokio::time::timeout(Duration::from_secs(60), ask_from_many_tasks(&client)) => asked??,
    }
    tokio::join!(client.endpoint.close_async(LINGER), server.close_async(LINGER));
    println!("Each of {TASKS} tasks got its own answer.");
    Ok(())
}

#[test]
fn each_task_gets_its_own_answer() -> Result<()> {
    muslin_rig::Namespace::new()?.run(main)
}
