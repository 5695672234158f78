use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use warden_core::ErrorKind;

use super::*;

/// Starts a shell that runs `script`, and waits until it has reached the script's first `echo`.
pub fn started(script: &str) -> Child {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).env("SESSION", "one").env("SECRET", "no");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    child
}

#[test]
fn only_the_process_that_was_seen_can_be_signalled() {
    let mut child = started("echo; read line");
    let _open_input = child.stdin.take();
    let found = ThisMachine.find(&["sh"], &["SESSION"]).unwrap();
    let seen = found.into_iter().find(|process| process.identity.pid == child.id()).unwrap();
    assert_eq!(seen.env.iter().collect::<Vec<_>>(), [("SESSION", "one")]);

    let seen = seen.identity;
    for other in [
        Identity { start_ticks: seen.start_ticks + 1, ..seen.clone() },
        Identity { uid: seen.uid + 1, ..seen.clone() },
        Identity { cmdline: vec!["claude".into()], ..seen.clone() },
    ] {
        assert_eq!(Verified::check(&other).unwrap_err().kind(), ErrorKind::Refused);
        assert!(Tree::pin(&other).unwrap().is_none());
    }

    let handle = Verified::check(&seen).unwrap();
    handle.signal(Signal::Term).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(15));
    handle.signal(Signal::Kill).unwrap();
    assert_eq!(Verified::check(&seen).unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_tool_that_ignores_term_is_killed_after_its_parent_has_gone_and_a_neighbour_is_not() {
    let mut neighbour = started("echo; read line");
    let mut root = started("sh -c 'trap \"\" TERM; echo; exec sleep 600' & wait");
    let all = ThisMachine.find(&[""], &[]).unwrap();
    let tool = all.iter().find(|process| process.parent == root.id()).unwrap();

    let tree = Tree::pin(&Identity::of(root.id()).unwrap()).unwrap().unwrap();
    assert_eq!(tree.end(Duration::from_millis(200)).await.unwrap(), Signal::Kill);
    assert_eq!(root.wait().unwrap().signal(), Some(15));
    assert_eq!(Identity::of(tool.identity.pid), None);
    assert_eq!(neighbour.wait().unwrap().signal(), None);
}
