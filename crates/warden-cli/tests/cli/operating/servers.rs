use super::*;

const FILE: &str = ".config/session-warden/mcp-servers.toml";

/// It stops its servers when the test ends.
struct Host(Warden);

impl Drop for Host {
    fn drop(&mut self) {
        self.0.home.write(FILE, "");
        self.0.run(&["mcp-supervisor", "stop"]);
    }
}

/// The server of the other tests is this program, running this test.
#[test]
#[ignore = "the other tests run it"]
fn a_server() {
    let Ok(port) = std::env::var("SERVE_AT") else { return };
    let listener = std::net::TcpListener::bind(format!("127.0.0.1:{port}")).unwrap();
    (0..200).for_each(|line| println!("line {line} has TOKEN=abcdef123456"));
    listener.incoming().take(1000).for_each(drop);
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn serving() -> String {
    format!("{} --ignored --nocapture a_server", std::env::current_exe().unwrap().display())
}

fn pid_of(warden: &Warden) -> Option<u32> {
    let server = warden.printed(&["mcp-supervisor", "status"])["servers"][0].take();
    server["pid"].as_u64().filter(|_| server["state"] == "running").map(|pid| pid as u32)
}

fn kill(pid: u32) {
    let found = warden_host::process::Identity::of(pid).unwrap();
    warden_host::process::Verified::check(&found)
        .unwrap()
        .signal(warden_host::process::Signal::Kill)
        .unwrap();
}

fn is_alive(pid: u32) -> bool {
    warden_host::process::Identity::of(pid).is_some()
}

#[test]
fn a_server_is_kept_through_its_death_and_its_keepers_with_a_bounded_log() {
    let host = Host(Warden::empty().with("LOG_MAX_BYTES", "1000").with("LOG_KEEP", "1"));
    let port = free_port();
    let warden = &host.0;
    let record = ".local/state/session-warden/mcp-supervisor/docs.json";
    let good = format!(
        "[docs]\ncommand = '{} & wait'\nport = {port}\nenv.SERVE_AT = '{port}'\n",
        serving()
    );
    warden.home.write(FILE, &good);
    warden.ok(&["mcp-supervisor", "start"]);
    let first = pid_of(warden).unwrap();
    assert_eq!(
        (warden.ok(&["mcp-supervisor", "ensure"]), pid_of(warden)),
        (String::new(), Some(first))
    );

    // Its child has the port, and must go with it.
    kill(first);
    until("it is restarted", || pid_of(warden).is_some_and(|pid| pid != first));
    let second = pid_of(warden).unwrap();
    let kept = json_in(&warden.home.join(record));
    let logs = files_under(warden.home.join(record).parent().unwrap());
    let logs: Vec<_> = logs
        .iter()
        .filter(|(path, _)| path.to_str().unwrap().contains(".log"))
        .map(|(_, bytes)| String::from_utf8_lossy(bytes))
        .collect();
    assert!(
        logs.len() <= 2 && logs.concat().len() < 2200 && logs.concat().contains("TOKEN=[REDACTED]")
    );

    warden.home.write(FILE, &good.replace("port =", "prot ="));
    for action in ["stop", "restart", "ensure"] {
        warden.fails(
            &["mcp-supervisor", action],
            1,
            &["mcp-servers.toml: line 3: prot is not one of"],
        );
    }
    warden.home.write(FILE, &format!("{good}cwd = '~/nope'"));
    warden.fails(&["mcp-supervisor", "ensure"], 1, &["line 1: the cwd of docs is not a folder"]);
    assert!(is_alive(second));
    warden.home.write(FILE, &good);
    kill(kept["keeper"][0].as_u64().unwrap() as u32);
    until("it shows", || warden.run(&["mcp-supervisor", "status"]).out.contains("unkept"));
    warden.ok(&["mcp-supervisor", "ensure"]);
    let third = pid_of(warden).unwrap();
    warden.ok(&["mcp-supervisor", "stop"]);
    assert!(
        !is_alive(second)
            && !is_alive(third)
            && std::net::TcpStream::connect(("127.0.0.1", port)).is_err()
    );

    // A record whose id another process has by now.
    let mut stranger = std::process::Command::new("sleep").arg("600").spawn().unwrap();
    let mut stale = kept;
    stale["server"][0] = stranger.id().into();
    warden.home.write(record, &stale.to_string());
    warden.ok(&["mcp-supervisor", "stop"]);
    assert!(is_alive(stranger.id()));
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
}

#[test]
fn one_that_fails_or_never_listens_backs_off_and_a_taken_port_is_left_alone() {
    let host = Host(Warden::empty());
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let table = |name, command: &str, port| {
        format!("[{name}]\ncommand = {command}\nport = {port}\nstart_seconds = 1\n")
    };
    let tables = [
        table("crash", "'exit 3'", free_port()),
        table("deaf", "['/bin/sleep', '600']", free_port()),
        table("late", "'>ran'", taken.local_addr().unwrap().port()),
    ];
    host.0.home.write(FILE, &tables.concat());
    assert_eq!(host.0.run(&["mcp-supervisor", "start"]).code, Some(1));
    for (name, told) in [
        ("crash", "exit status: 3; the next try is in 2 s"),
        ("deaf", "did not answer on port"),
        ("late", "another process has the port"),
    ] {
        let log =
            host.0.home.join(format!(".local/state/session-warden/mcp-supervisor/{name}.log"));
        until(told, || std::fs::read_to_string(&log).is_ok_and(|log| log.contains(told)));
    }
    assert!(!host.0.home.join("ran").exists());
}

#[test]
fn the_bash_tools_file_is_read_and_never_run() {
    let host = Host(Warden::empty().with_plain("MCP_SERVER_BINARY", "wiki-server"));
    let port = free_port();
    let warden = &host.0;
    let file = "session-warden/config/mcp-servers.env";
    warden.fails(&["mcp-supervisor", "status"], 1, &["no server is defined"]);
    for (bad, told) in [
        ("MCP_SERVERS[a]=1\ntouch ran", "line 2: touch is not an entry"),
        ("declare -A MCP_SERVERS=(\n [a]=99999\n)", "line 2: the port of a"),
        ("MCP_SERVERS=( [a]=1\n [b]=1 )", "line 2: b has the name or the port of a"),
        ("MCP_SERVERS[../a]=1", "line 1: the name"),
        ("\nMCP_SERVERS=( [a]=1", "line 2: this bracket"),
    ] {
        warden.home.write(file, bad);
        warden.fails(&["mcp-supervisor", "status"], 1, &["mcp-servers.env", told]);
    }
    warden.home.write(
        file,
        &format!("# Ours\r\ndeclare -A MCP_SERVERS=(\r\n  [\"wiki\"]={port} # the wiki\r\n)\r\n"),
    );
    warden.home.write(CONFIG, r#"{"gateway": {"port": 1}, "mcp": {"servers": {"wiki": {"env": {"OPENAPI_MCP_HEADERS": "made up"}}}}}"#);
    warden.home.script(
        "bin/wiki-server",
        &format!("echo \"$* $OPENAPI_MCP_HEADERS\" >~/given; SERVE_AT=$4 exec {}", serving()),
    );
    warden.ok(&["mcp-supervisor", "restart", "wiki"]);
    assert_eq!(
        warden.home.read("given"),
        format!("--transport http --port {port} --disable-auth made up\n")
    );
}
