//! One endpoint, shared by two cores.

use anyhow::{Context, Result};
use muslin_emulator::{Device, Image, PATIENCE, Site};
use muslin_hosted::{Endpoint, Selector};
use muslin_rig::wait_until;
use std::collections::BTreeSet;

#[test]
fn each_job_is_done_once_and_both_cores_do_some() -> Result<()> {
    let site = Site::new((Image::TwoCores, Device::VIRTIO))?;
    let host = site.host.run(|| Endpoint::bind(Site::HOST))?;
    let board = host.add_peer(Site::BOARD)?;
    let (mut jobs, mut done_by) = (0u64.., [0; 2]);
    wait_until("each core to do 500 jobs", PATIENCE, || {
        let mut due: BTreeSet<_> = jobs.by_ref().take(200).map(|job| vec![!job; 8]).collect();
        for result in &due {
            host.receive(Selector::ANY_TAG, vec![0u64; 8], 0)?;
            host.inject(board, &(!result[0]).to_ne_bytes().repeat(8))?;
        }
        while !due.is_empty() {
            let reply = host.wait(PATIENCE)?;
            reply.result?;
            let result = reply.buffer.and_then(|it| it.into_vec().ok()).context("no buffer")?;
            assert!(due.remove(&result), "{result:x?} is wrong, or came twice");
            done_by[reply.tag.context("no tag")? as usize] += 1;
        }
        Ok(done_by.iter().all(|&count| count >= 500))
    })?;
    println!("jobs done by each core: {done_by:?}");
    Ok(())
}
