//! Several seeds, corrections, and the page that compares runs.

use serde_json::{Value, json};

use crate::harness::{Sandbox, number};

const CLONE: &str = "--env CartPole-v1 --demos demos/CartPole-v1.npz --algo bc --steps 6400";

fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8(sandbox.read(name)).unwrap()
}

#[test]
fn runs_that_differ_by_seed_are_one_band_and_their_names_stay_text() {
    let sandbox = Sandbox::new();
    let seeds = sandbox.json(&format!("train {CLONE} --seeds 3,4 --out usual"));
    assert_eq!(seeds["runs"][1]["out"], "usual/seed-4");
    assert!(text(&sandbox, "usual/seed-4/config.toml").contains("seed = 4"));
    assert!(
        sandbox.refusal(&format!("train {CLONE} --seeds 5,4 --out usual")).contains("--resume")
    );
    assert!(!sandbox.path("usual/seed-5").exists());
    sandbox.json("train --seeds 5,4 --out usual --resume");
    sandbox.json(&format!("train {CLONE} --set network.hidden=8 --out <script>&\"x"));

    let result = sandbox.json("report usual <script>&\"x usual/seed-3");
    assert_eq!((&result["html"], &result["runs"]), (&json!("usual/report.html"), &json!(4)));
    let page = text(&sandbox, "usual/report.html");
    assert!(page.contains("usual (3 seeds)") && page.contains("<td>3, 4, 5</td><td>0</td>"));
    assert!(page.contains("<code>network.hidden</code></td><td>[64, 64]</td><td>[8]</td>"));
    assert!(page.contains("&lt;script&gt;&amp;&quot;x") && !page.contains("<script"));
    assert_eq!(page.matches("data:image/gif;base64,R0lGOD").count(), 2);
    assert!(sandbox.refusal("report demos").contains("holds no run"));
    assert!(sandbox.refusal("report usual --out usual/seed-3/run.json").contains(".html"));
}

#[test]
fn a_report_says_what_looks_wrong_and_nothing_of_a_sound_run() {
    let sandbox = Sandbox::new();
    // Each case gives a line's own fields for a time from 0 to 9, and a part of its one finding.
    type Case = (fn(f64) -> Value, &'static str);
    let cases: [Case; 7] = [
        (|_| json!({}), ""),
        (|_| json!({ "discriminator_accuracy": 0.99 }), "discriminator always wins"),
        (|now| json!({ "value_loss": now.exp() * now }), "value loss has grown"),
        (|now| json!({ "held_out_loss": 1.0 + (now - 3.0).abs() }), "rose from 1.000 to 7.000"),
        (|_| json!({ "mean_return": 5 }), "never rose"),
        (|now| json!({ "mean_return": now.powi(3) }), "still rising"),
        (|now| json!({ "mean_return": now % 9.0 }), "fell from 8.000 to 0.0"),
    ];
    for (index, (fields, expected)) in cases.into_iter().enumerate() {
        let line = |event: &str, now: f64| {
            let mut line = json!({ "event": event, "env_steps": 100 * now as u64, "updates": 1, "seconds": now });
            line["mean_return"] = now.min(3.0).into();
            line["stopped_by"] = "steps".into();
            line.as_object_mut().unwrap().append(fields(now).as_object_mut().unwrap());
            format!("{line}\n")
        };
        let lines =
            (0..10).map(f64::from).flat_map(|now| [line("progress", now), line("evaluation", now)]);
        let lines = lines.chain(["{\"event\":\"prog\n".to_owned(), line("end", 9.0)]);
        sandbox.write(&format!("{index}/run.json"), "{}");
        sandbox.write(&format!("{index}/metrics.jsonl"), String::from_iter(lines));
        let findings = sandbox.json(&format!("report {index}"))["findings"].take();
        let findings = findings.as_array().unwrap();
        assert_eq!(findings.len(), usize::from(!expected.is_empty()), "{expected}: {findings:?}");
        assert!(
            findings.iter().all(|each| each["text"].as_str().unwrap().contains(expected)),
            "{findings:?}"
        );
    }
}

#[test]
fn each_new_file_of_corrections_extends_a_run_once() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("train {CLONE} --out run"));
    let resume = |flags: &str| {
        number(&sandbox.json(&format!("train --out run --resume {flags}"))["cloned_steps"])
    };
    let left = "--corrections demos/CartPole-v1.always-left.npz";
    assert_eq!([resume(left), resume(left), resume("")], [12_800.0; 3]);
    assert_eq!(resume("--corrections demos/CartPole-v1.park-right.npz"), 19_200.0);
    let config = text(&sandbox, "run/config.toml");
    assert!(config.contains("always-left.npz") && config.contains("park-right.npz"), "{config}");
    let misfit = sandbox.refusal("train --out run --resume --corrections demos/Pendulum-v1.npz");
    assert!(misfit.contains("Pendulum-v1.npz"), "{misfit}");
    let alone = sandbox.refusal(&format!("train --env CartPole-v1 --out other {left}"));
    assert!(alone.contains("give the file as --demos"), "{alone}");
}
