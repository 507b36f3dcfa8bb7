//! Scripts still find every flag and JSON field of the release.

use serde_json::Value;

use super::known;
use crate::harness::Sandbox;

fn names(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().unwrap().iter().map(|name| name.as_str().unwrap())
}

#[test]
fn every_command_keeps_its_flags() {
    let sandbox = Sandbox::new();
    for (command, flags) in known()["flags"].as_object().unwrap() {
        let mut process = sandbox.start(&format!("{command} --help"));
        process.succeeds();
        let help = process.output();
        // A flag that is only mentioned in the help of another does not count.
        let headings = help.lines().map(str::trim).filter(|line| line.starts_with('-'));
        let listed: Vec<_> =
            headings.flat_map(|line| line.split("  ").next().unwrap().split([' ', ','])).collect();
        for flag in names(flags) {
            assert!(listed.contains(&flag), "`{command}` has lost {flag}:\n{help}");
        }
    }
}

#[test]
fn every_result_keeps_its_json_fields() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let lines = [
        "train --env CartPole-v1 --demos demos/CartPole-v1.npz --out run --steps 3000".to_owned(),
        "demos demos/CartPole-v1.npz".to_owned(),
        "eval run".to_owned(),
        format!("status --replay {address}"),
    ];
    let fields = &known()["fields"];
    assert_eq!(fields.as_object().unwrap().len(), lines.len());
    for line in lines {
        let result = sandbox.json(&line);
        for field in names(&fields[line.split(' ').next().unwrap()]) {
            assert!(result.get(field).is_some(), "`{line}` has lost `{field}`: {result}");
        }
    }
}
