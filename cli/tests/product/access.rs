use std::os::unix::fs::PermissionsExt;

use crate::harness::{Sandbox, assert_says};

fn write_certificate(sandbox: &Sandbox, name: &str, host: &str) {
    let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    sandbox.write(&format!("{name}.pem"), made.cert.pem());
    sandbox.write(&format!("{name}.key"), made.signing_key.serialize_pem());
}

#[test]
fn a_token_is_required_of_everyone_once_replay_has_one() {
    let sandbox = Sandbox::new();
    let mut replay =
        sandbox.start("UNDERSTUDY_TOKEN=sesame replay --listen 127.0.0.1:0 --log debug");
    let status = format!("status --replay {}", replay.line(0).trim_start_matches("listening on "));
    sandbox.write("token", "sesame\r\n");
    for prefix in ["UNDERSTUDY_TOKEN=sesame", "UNDERSTUDY_TOKEN= UNDERSTUDY_TOKEN_FILE=token"] {
        assert_eq!(sandbox.json(&format!("{prefix} {status}"))["actors"], 0);
    }
    sandbox.write("blank", "\n");
    let cases = [
        ("", "the token is wrong or missing"),
        ("UNDERSTUDY_TOKEN=barley", "the token is wrong or missing"),
        ("UNDERSTUDY_TOKEN_FILE=blank", "the token file blank is blank"),
        ("UNDERSTUDY_TOKEN_FILE=absent", "cannot read the token file absent"),
    ];
    for (prefix, cause) in cases {
        assert_says(&sandbox.refusal(&format!("{prefix} {status}")), cause);
    }
    assert!(!replay.log().contains("sesame") && !replay.log().contains("barley"));
    assert_says(
        &sandbox.refusal("replay --listen 127.0.0.1:0 --metrics 0.0.0.0:0"),
        "needs a token",
    );
}

#[test]
fn a_token_file_is_made_once_and_shown_only_in_the_line_that_joins() {
    let sandbox = Sandbox::new();
    let [first, again, other] = ["first", "first", "other"].map(|name| {
        let mut process = sandbox.start(&format!("token {name}"));
        process.succeeds();
        assert_eq!(process.output() + &process.log(), "");
        String::from_utf8(sandbox.read(name)).unwrap()
    });
    assert!(first == again && first != other && first.trim().len() == 32);
    assert_eq!(sandbox.path("first").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let actors = sandbox.start("token first --role actor").line(0);
    let line = sandbox.start("token first --join hub:7450").line(0);
    assert_eq!(line, format!("UNDERSTUDY_TOKEN={actors} understudy actor --replay hub:7450"));
    assert!(!line.contains(first.trim()));
}

#[test]
fn the_join_line_alone_trusts_replay_and_each_token_can_do_only_its_part() {
    let sandbox = Sandbox::new();
    let [actors, watchers, strangers] =
        ["ours --role actor", "ours --role watcher", "theirs --role actor"].map(|flags| {
            format!("UNDERSTUDY_TOKEN={}", sandbox.start(&format!("token {flags}")).line(0))
        });
    let full = "UNDERSTUDY_TOKEN_FILE=ours UNDERSTUDY_TLS=true";
    let mut replay = sandbox.start(&format!("{full} replay --listen 127.0.0.1:0"));
    let address = replay.line(0).replace("listening on ", "");
    let join = sandbox.start(&format!("{full} token ours --join {address}")).line(0);
    let mut actor = sandbox.start(&join.replace(" understudy ", " "));
    let learner =
        format!("learner --env CartPole-v1 --out run --steps 4000 --replay {address} --log error");
    assert_eq!(sandbox.json(&format!("{full} {learner}"))["stopped_by"], "steps");
    actor.succeeds();
    let status = format!("status --replay {address}");
    assert_eq!(sandbox.json(&format!("{watchers} {status} --tls"))["finished"], true);

    let learner = learner.replace("--out run", "--out other");
    let cases = [
        (format!("{actors} {learner} --tls"), "an actor's token cannot be the learner"),
        (format!("{watchers} {learner} --tls"), "a watcher's token can only read"),
        (format!("{watchers} actor --replay {address} --tls --log error"), "can only read"),
        (format!("{strangers} {status} --tls"), "that the token is from its cluster"),
        (format!("{actors} {status}"), "add --tls"),
        (format!("{actors} replay --listen 127.0.0.1:0"), "give the cluster's own"),
        ("UNDERSTUDY_TOKEN=sesame replay --listen 127.0.0.1:0 --tls".to_owned(), "20 characters"),
    ];
    for (command, cause) in cases {
        assert_says(&sandbox.refusal(&command), cause);
    }
}

#[test]
fn a_cluster_trains_over_tls_and_each_mismatch_is_named() {
    let sandbox = Sandbox::new();
    write_certificate(&sandbox, "ours", "127.0.0.1");
    write_certificate(&sandbox, "other", "elsewhere.invalid");
    let (_replay, address) = sandbox.replay("--tls-cert ours.pem --tls-key ours.key");
    let mut actor = sandbox.start(&format!("actor --replay {address} --tls-ca ours.pem"));
    let run = "--env CartPole-v1 --out run --steps 4000 --tls-ca ours.pem";
    assert_eq!(sandbox.json(&format!("learner {run} --replay {address}"))["stopped_by"], "steps");
    actor.succeeds();

    let (_misnamed, misnamed) = sandbox.replay("--tls-cert other.pem --tls-key other.key");
    let (_plain, plain) = sandbox.replay("");
    let cases = [
        (format!("status --replay {address}"), "add --tls-ca"),
        (format!("status --replay {address} --tls-ca other.pem"), "invalid peer certificate"),
        (format!("status --replay {misnamed} --tls-ca other.pem"), "not valid for name"),
        (format!("status --replay {plain} --tls-ca ours.pem"), "check that replay has --tls-cert"),
        (format!("status --replay {address} --tls-ca ours.key"), "no PEM certificate"),
        (
            "replay --listen 127.0.0.1:0 --tls-cert ours.pem --tls-key other.key".to_owned(),
            "other.key",
        ),
    ];
    for (command, cause) in cases {
        assert_says(&sandbox.refusal(&command), cause);
    }
}
