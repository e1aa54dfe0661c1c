//! Captures, as tshark reads them with the dissector.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use muslin_hosted::element::{AtomicOp, Scalar};
use muslin_hosted::link::{AnyLink, LinkSpec};
use muslin_hosted::{Config, Endpoint, Options, Selector, Target, WindowOptions};
use muslin_rig::{Namespace, Pair, Process};

use crate::support::{
    MUSLIN, PATIENCE, assert_fails, key_file, serve, start, succeed, verified_run,
};

const DISSECTOR: &str =
    concat!("lua_script:", env!("CARGO_MANIFEST_DIR"), "/../wireshark/muslin.lua");

/// For each packet, the values of some fields.
struct Dissection {
    fields: Vec<&'static str>,
    packets: Vec<Vec<String>>,
}

impl Dissection {
    /// Checks that every packet is muslin's, and that tshark finds fault with none.
    fn of(file: &Path, fields: &'static str) -> Result<Self> {
        let fields = Vec::from_iter(fields.split_whitespace().chain(["muslin.kind", "_ws.expert"]));
        let mut arguments = vec!["-n", "-X", DISSECTOR, "-o", "udp.check_checksum:TRUE"];
        arguments.extend(["-r", file.to_str().unwrap(), "-T", "fields"]);
        arguments.extend(fields.iter().flat_map(|field| ["-e", field]));
        let text = Namespace::new()?.tool("tshark", &arguments)?;
        let packets = text.lines().map(|line| line.split('\t').map(String::from).collect());
        let dissection = Self { fields, packets: packets.collect() };
        assert_eq!(dissection.column("muslin.kind").count(), dissection.packets.len(), "{text}");
        assert_eq!(dissection.values("_ws.expert"), BTreeSet::new());
        Ok(dissection)
    }

    fn column(&self, field: &str) -> impl Iterator<Item = &str> {
        let index = self.fields.iter().position(|name| *name == field).expect(field);
        let cells = self.packets.iter().filter_map(move |packet| packet.get(index));
        cells.flat_map(|cell| cell.split(',')).filter(|value| !value.is_empty())
    }

    fn values(&self, field: &str) -> BTreeSet<&str> {
        self.column(field).collect()
    }

    #[track_caller]
    fn assert_values(&self, field: &str, expected: &str) {
        assert_eq!(self.values(field), expected.split_whitespace().collect(), "{field}");
    }
}

#[test]
fn the_dissector_reads_every_kind_of_datagram_and_record_on_any_port() -> Result<()> {
    let (directory, (pair, bridge)) = (tempfile::tempdir()?, Pair::bridged()?);
    pair.skip_arp()?;
    let (file, hosts) = (directory.path().join("all.pcap"), [&pair.server, &pair.client]);
    let [server, client] = [0, 1].map(|index| {
        let address = format!("10.77.0.{}:4000", index + 1).parse()?;
        hosts[index].namespace().run(|| -> Result<Endpoint> {
            let link = AnyLink::open(&LinkSpec::default(), address)?;
            let link = if index == 0 { link.capture(&file)? } else { link };
            // With no room for early messages, the first is refused and must be invited.
            Ok(Endpoint::new(link, &Config { early: 0, ..Config::HOSTED })?)
        })
    });
    let (server, client) = (server?, client?);
    let peer = client.add_peer(server.address())?;
    server.add_peer(client.address())?;
    let finish = || -> Result<()> { Ok(client.wait(PATIENCE)?.result?) };

    client.send_tagged(peer, 0xabc, "hello", Options::new(0).data(0xd0))?;
    server.wait_until(PATIENCE, |core| (core.counters().refusals > 0).then_some(()))?;
    server.receive(Selector::ANY_TAG, vec![0u8; 5], 0)?;
    finish()?;
    bridge.drop_per_thousand(100)?;
    for len in [5000, 600_000] {
        server.receive(Selector::UNTAGGED, vec![0u8; len], 0)?;
        client.send(peer, vec![1u8; len], 0)?;
        finish()?;
    }
    bridge.drop_per_thousand(0)?;
    let key = server.open_window(vec![0u64; 400], WindowOptions::READ_WRITE)?;
    let window = Target::new(peer, key);
    // This leaves too little of its datagram for another record, so the rest is padding.
    let mut batch = client.lock();
    batch.write(window, vec![2u8; 1390], Options::new(0).more())?;
    batch.write(window, vec![2u8; 3000], Options::new(0).data(0xd1))?;
    drop(batch);
    client.read(window.at(16), vec![0u8; 24], 0)?;
    client.fetch(window, AtomicOp::BitXor, Scalar::U64, vec![1u64], 0)?;
    (0..4).try_for_each(|_| finish())?;
    drop(client);
    let keyed = key_file(hosts[1].namespace(), directory.path(), "key")?;
    assert_fails(start(hosts[1].namespace(), &format!("ping 10.77.0.1:4000 {keyed}"))?, 1, "key");

    server.close(PATIENCE);
    let traffic = *server.lock().traffic();
    let seen = Dissection::of(
        &file,
        "ip.src muslin.record muslin.reason muslin.message.tag muslin.message.length muslin.data
         muslin.pull.length muslin.range.start muslin.access.verb muslin.access.key
         muslin.access.count muslin.access.displacement muslin.payload muslin.messages.verdict",
    )?;
    let sent = seen.column("ip.src").filter(|ip| *ip == "10.77.0.1").count() as u64;
    assert_eq!(sent, traffic.datagrams_sent);
    assert_eq!(seen.packets.len() as u64, sent + traffic.datagrams_received);
    seen.assert_values("muslin.kind", "0 1 2 8 9 10 11 12");
    seen.assert_values("muslin.record", "0 1 2 3 4 5 6");
    seen.assert_values("muslin.reason", "0 42");
    seen.assert_values("muslin.messages.verdict", "0 1");
    seen.assert_values("muslin.message.tag", "0x0000000000000abc");
    seen.assert_values("muslin.message.length", "5000 600000");
    seen.assert_values("muslin.data", "0x00000000000000d0 0x00000000000000d1");
    seen.assert_values("muslin.pull.length", "600000");
    seen.assert_values("muslin.access.verb", "0 1 4");
    seen.assert_values("muslin.access.key", &format!("{:#018x}", key.0));
    seen.assert_values("muslin.access.count", "1390 3000 24 1");
    seen.assert_values("muslin.access.displacement", "0 16");
    assert!(seen.values("muslin.payload").contains("68656c6c6f"));
    assert!(!seen.values("muslin.range.start").is_empty());
    Ok(())
}

#[test]
fn a_keyed_run_over_ipv6_shows_as_sealed_with_or_without_its_handshake() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let (key, file) = (key_file(&host, directory.path(), "key")?, directory.path().join("k.pcap"));
    let _server = serve(&host, &format!("--addr ::1 {key}"))?;
    verified_run(&host, &format!("::1 {key} --capture {}", file.display()), "latency", 8)?;
    let seen = Dissection::of(&file, "ipv6.dst muslin.nonce muslin.seal muslin.position")?;
    seen.assert_values("ipv6.dst", "::1");
    seen.assert_values("muslin.position", "");
    assert_eq!(seen.values("muslin.nonce").len(), 2);
    assert!(seen.values("muslin.seal").len() > 100);

    let late = directory.path().join("late.pcap");
    let [whole, rest] = [&file, &late].map(|file| file.to_str().unwrap());
    host.tool("tshark", &["-X", DISSECTOR, "-r", whole, "-Y", "muslin.seal", "-w", rest])?;
    let arguments = ["-X", DISSECTOR, "-r", rest, "-Y", "muslin.seal"];
    let sealed = host.tool("tshark", &arguments)?.lines().count();
    assert!(sealed * 10 > seen.values("muslin.seal").len() * 9, "only {sealed}");
    Ok(())
}

#[cfg(feature = "dpdk")]
#[test]
fn a_dpdk_link_is_captured() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let file = directory.path().join("memif.pcap");
    let link = format!("--link dpdk:net_memif0,socket={}/memif", directory.path().display());
    let _server = serve(&host, &format!("{link},role=server --addr 10.77.0.1"))?;
    let client = format!("{link},role=client --addr 10.77.0.2 --capture {}", file.display());
    verified_run(&host, &format!("10.77.0.1 {client}"), "write", 3000)?;
    let seen = Dissection::of(&file, "ip.src muslin.access.count")?;
    seen.assert_values("ip.src", "10.77.0.1 10.77.0.2");
    seen.assert_values("muslin.access.count", "3000");
    Ok(())
}

#[test]
fn processes_that_are_given_one_name_each_get_a_file_and_overwrite_nothing() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let file = |name| directory.path().join(name);
    fs::write(file("run.pcap"), "precious")?;
    let _server = serve(&host, "")?;
    let pings = [(); 3].map(|()| {
        let mut ping = host.command(MUSLIN);
        ping.args(["ping", "127.0.0.1"]).env("MUSLIN_CAPTURE", file("run.pcap"));
        Process::spawn(ping)
    });
    for ping in pings {
        assert!(ping?.finish(PATIENCE)?.stderr.contains("Capturing to"));
    }
    assert_eq!(fs::read_to_string(file("run.pcap"))?, "precious");
    let mut instances = BTreeSet::new();
    for name in ["run.1.pcap", "run.2.pcap", "run.3.pcap"] {
        assert_eq!(fs::metadata(file(name))?.permissions().mode() & 0o077, 0);
        let seen = Dissection::of(&file(name), "muslin.instance")?;
        instances.extend(seen.column("muslin.instance").next().map(String::from));
    }
    assert_eq!(instances.len(), 3);
    Ok(())
}

#[test]
fn a_capture_outlives_a_killed_process_and_a_bad_place_for_one_is_an_error() -> Result<()> {
    let (host, directory) = (Namespace::new()?, tempfile::tempdir()?);
    let file = directory.path().join("killed");
    let server = serve(&host, &format!("--capture {}", file.display()))?;
    succeed(&host, "ping 127.0.0.1")?;
    drop(server);
    assert!(Dissection::of(&file, "")?.values("muslin.kind").is_superset(&["8", "9", "10"].into()));

    let absent = format!("perf --capture {}/absent/x.pcap", directory.path().display());
    assert_fails(start(&host, &absent)?, 1, "cannot capture to");
    Ok(())
}
