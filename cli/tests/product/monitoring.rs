use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, SystemTime};

use crate::harness::{Sandbox, assert_says, eventually, free_address, number, signal};

fn get(address: &str, path: &str, credentials: &str) -> String {
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: x\r\nAuthorization: {credentials}\r\n\r\n")
        .unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn metrics_are_served_to_holders_of_the_token() {
    let sandbox = Sandbox::new();
    let run = "--env CartPole-v1 --out run --time 1000 --metrics 127.0.0.1:0";
    let mut train = sandbox.start(&format!("UNDERSTUDY_TOKEN=sesame train {run}"));
    let address = train.logged("metrics are at http://").replace("/metrics", "");
    let scrape = || Some(get(&address, "/metrics", "Bearer sesame"));
    let is_training = |page: &String| {
        page.contains("{name=\"value_loss\"}") && page.contains("understudy_actors 2")
    };
    let page = eventually(|| scrape().filter(is_training));
    for line in ["understudy_learner_connected 1", "{role=\"replay\"}", "# EOF"] {
        assert_says(&page, line);
    }
    assert_says(&get(&address, "/metrics", "Bearer barley"), "401");
    assert_says(&get(&address, "/", "Bearer sesame"), "404");
    sandbox.write("token", "sesame");
    let watchers = sandbox.start("token token --role watcher").line(0);
    assert_says(&get(&address, "/metrics", &format!("bearer  {watchers}")), "{role=\"network\"}");
    let rival = format!("train --env CartPole-v1 --out other --metrics {address}");
    assert_says(&sandbox.refusal(&rival), "choose another with --metrics");
    train.terminate();
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_rates_are_numbers() {
    let sandbox = Sandbox::new();
    let mut train =
        sandbox.start("train --env CartPole-v1 --out run --steps 3000 --log-format json");
    train.succeeds();
    let events = train.events();
    for role in ["train", "replay", "learner", "actor"] {
        assert!(events.iter().any(|event| event["role"] == role && event["level"] == "info"));
    }
    assert!(events.iter().all(|event| event["time"].is_string() && event["message"].is_string()));
    assert!(
        number(&events.iter().rfind(|event| event["updates"].is_u64()).unwrap()["env_steps"])
            >= 3e3
    );

    let mut failed = sandbox.start("UNDERSTUDY_LOG_FORMAT=json eval absent --log off");
    assert_eq!(failed.wait().code(), Some(1));
    assert_eq!(failed.events()[0]["level"], "error");
}

#[test]
fn each_role_is_healthy_while_it_runs_and_not_while_it_is_frozen() {
    let sandbox = Sandbox::new();
    let address = free_address();
    let roles = [
        format!("actor --replay {address}"),
        format!("learner --env CartPole-v1 --out run --replay {address}"),
        format!("replay --listen {address}"),
    ];
    let check = "UNDERSTUDY_HEALTH_FILE=pulse health";
    assert_says(&sandbox.refusal(check), "cannot read pulse");
    for role in roles {
        let process = sandbox.start(&format!("UNDERSTUDY_HEALTH_FILE=pulse {role}"));
        let await_health = || eventually(|| sandbox.start(check).wait().success().then_some(()));
        await_health();
        process.signal("STOP");
        let long_ago = SystemTime::now() - Duration::from_secs(31);
        File::open(sandbox.path("pulse")).unwrap().set_modified(long_ago).unwrap();
        assert_says(&sandbox.refusal(check), "no sign of life");
        process.signal("CONT");
        await_health();
        drop(process);
        std::fs::remove_file(sandbox.path("pulse")).unwrap();
    }
}

#[test]
fn a_learner_is_healthy_while_its_environment_opens() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "slow.py",
        "import pathlib, time\npathlib.Path('opening').touch()\ntime.sleep(1000)\n",
    );
    let run = format!("--env gym:slow:Slow-v0 --out run --replay {}", free_address());
    let learner = sandbox.start(&format!("UNDERSTUDY_HEALTH_FILE=pulse learner {run}"));
    eventually(|| sandbox.path("opening").exists().then_some(()));
    let is_healthy = || sandbox.start("UNDERSTUDY_HEALTH_FILE=pulse health").wait().success();
    eventually(|| is_healthy().then_some(()));
    learner.children().iter().for_each(|&(id, _)| signal(id, "KILL"));
}
