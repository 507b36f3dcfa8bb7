use crate::harness::{Sandbox, assert_says, number};

const NO_DRIVER: &str = "VK_DRIVER_FILES=/nonexistent VK_ICD_FILENAMES=/nonexistent";

#[cfg(feature = "wgpu")]
#[test]
fn actor_and_learner_train_on_wgpu_and_the_cpu_plays_the_result() {
    for env in ["CartPole-v1", "Pendulum-v1"] {
        let sandbox = Sandbox::new();
        let flags = "--device wgpu --actors 1 --steps 4000 --set evaluation.episodes=2 --json";
        let mut run =
            sandbox.start(&format!("train --env {env} --demos demos/{env}.npz --out run {flags}"));
        assert!(number(&run.result()["updates"]) >= 20.0);
        assert_eq!(run.log().matches("computing on wgpu").count(), 2, "{}", run.log());

        let observation =
            if env == "CartPole-v1" { "[0.1, 0.2, 0, -0.3]" } else { "[0.6, 0.8, -1]" };
        let [cpu, wgpu] = ["cpu", "wgpu"].map(|device| {
            sandbox
                .start(&format!("act run --device {device}"))
                .ask(&format!("{{\"observation\": {observation}}}"))
        });
        let action = |answer: &serde_json::Value| {
            number(answer["action"].get(0).unwrap_or(&answer["action"]))
        };
        assert!((action(&cpu) - action(&wgpu)).abs() < 1e-4, "{cpu} against {wgpu}");
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn memory_stays_flat_on_wgpu() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let run = "--env CartPole-v1 --demos demos/CartPole-v1.npz --out run --time 1000 --set evaluation.episodes=1 \
               --set imitation.clone_updates=20";
    let roles = [format!("learner {run}"), "actor".to_owned()];
    let processes =
        roles.map(|role| sandbox.start(&format!("{role} --device wgpu --replay {address}")));
    // Most shaders are compiled during these updates, which span the actor's first evaluations.
    for _ in 0..4 {
        sandbox.await_updates(&address, 100);
    }
    let readings = [25; 8].map(|updates| {
        sandbox.await_updates(&address, updates);
        processes.each_ref().map(|process| process.memory())
    });
    for role in 0..2 {
        // A late shader makes memory jump once. A steady leak grows it in most intervals, and a
        // leak in large blocks shows in the total.
        let is_flat = |pair: &&[[f64; 2]]| pair[1][role] < 1.00125 * pair[0][role];
        assert!(readings.windows(2).filter(is_flat).count() >= 4, "{readings:?}");
        assert!(readings[7][role] < 1.25 * readings[0][role], "{readings:?}");
    }
}

/// Burn's runtime logs each kernel that it compiles. V-trace's batches differ in their real steps.
#[cfg(feature = "wgpu")]
#[test]
fn an_update_on_wgpu_waits_once_and_the_first_ten_compile_every_kernel() {
    let sandbox = Sandbox::new();
    let pixels = "dqn --pixels 2,2 --hidden 8 --batch 2";
    let dense = ["sac", "dqn", "soft-q", "vtrace"].map(|algo| format!("{algo} --batch 32"));
    for (case, algo) in dense.iter().map(String::as_str).chain([pixels]).enumerate() {
        let [(first_kernels, _), (all_kernels, costs)] = [0, 20].map(|updates| {
            let log = format!("{case}-{updates}.log");
            let flags = format!("--algo {algo} --device wgpu --updates {updates}");
            let costs = sandbox.json(&format!("CUBECL_DEBUG_LOG={log} bench update {flags}"));
            let log = String::from_utf8(sandbox.read(&log)).unwrap();
            (log.matches("[START_KERNEL_COMPILATION]").count(), costs)
        });
        assert!(
            first_kernels > 10 && all_kernels == first_kernels,
            "{algo}: {first_kernels}, then {all_kernels}"
        );
        assert_eq!(costs["read_backs_per_update"], 1.0, "{algo}");
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn an_unknown_adapter_and_a_tensor_past_the_buffer_limit_are_refused() {
    let sandbox = Sandbox::new();
    // Mesa prints errors of its own without this variable.
    let bench = "XDG_RUNTIME_DIR=/tmp bench update --device wgpu --updates 1";
    assert_says(
        &sandbox.refusal(&format!("UNDERSTUDY_ADAPTER=abacus {bench}")),
        "the adapters are 0: ",
    );
    let huge = format!("UNDERSTUDY_ADAPTER=0 {bench} --pixels 8 --batch 65536 --log error");
    assert_says(&sandbox.refusal(&huge), "largest buffer");
}

#[test]
fn without_a_driver_auto_takes_the_cpu_and_wgpu_is_refused() {
    let sandbox = Sandbox::new();
    for command in
        ["train --env CartPole-v1 --out run", "actor --replay 127.0.0.1:1", "bench update"]
    {
        assert_says(
            &sandbox.refusal(&format!("{NO_DRIVER} {command} --device wgpu")),
            "use --device cpu",
        );
    }
    assert!(!sandbox.path("run").exists());

    let large = "--set network.hidden=700,700 --steps 1 --set evaluation.episodes=1 --actors 1";
    let mut run = sandbox.start(&format!("{NO_DRIVER} train --env CartPole-v1 --out run {large}"));
    run.succeeds();
    assert_says(&run.log(), "learner computing on the CPU, as wgpu found no GPU");
    assert_says(&run.log(), "actor   computing on the CPU\n");
}

#[test]
fn completions_name_the_commands_and_flags() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "fish", "zsh"] {
        let mut script = sandbox.start(&format!("completions {shell}"));
        script.succeeds();
        assert_says(&script.output(), "stop-at-return");
    }
}

#[test]
fn benchmarks_report_their_rates() {
    let sandbox = Sandbox::new();
    let replay = sandbox.json("bench replay --window 32 --seconds 1");
    assert!(number(&replay["inserts_per_s"]) > 0.0 && number(&replay["samples_per_s"]) > 0.0);
    for flags in ["--algo vtrace", "--algo sac --pixels 4,8 --batch 2"] {
        assert!(
            number(&sandbox.json(&format!("bench act {flags} --seconds 1"))["actions_per_s"]) > 0.0
        );
    }
    for flags in ["--algo dqn --device cpu-plain", "--algo SAC --hidden 17 --batch 3 --imitate"] {
        assert!(
            number(&sandbox.json(&format!("bench update {flags} --seconds 1"))["updates_per_s"])
                > 0.0
        );
    }
}
