//! The child process, from the choice of its interpreter to its end. Most of these tests run
//! themselves again as the bridge's parent, to give it variables and signals of its own.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::json;

use crate::*;

fn is_rerun() -> bool {
    env::var_os("RERUN_AS_PARENT").is_some()
}

/// Makes a command that runs the calling test again, in a process group of its own.
fn rerun() -> Command {
    // A shell's background job inherits an ignored SIGINT.
    let mut command = Command::new("env");
    command.arg("--default-signal=INT").arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env("RERUN_AS_PARENT", "1");
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    command
}

#[track_caller]
fn assert_passed(rerun: Child) {
    let output = rerun.wait_with_output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

/// Reads standard error up to the line "process N ...", and returns N and the rest.
fn await_python(parent: &mut Child) -> (String, impl Read + use<>) {
    let mut errors = BufReader::new(parent.stderr.take().unwrap());
    let line = (&mut errors).lines().map(Result::unwrap).find(|line| line.starts_with("process "));
    (line.unwrap().split(' ').nth(1).unwrap().to_owned(), errors)
}

fn signal(name: &str, target: &str) {
    let script = format!("kill -{name} {target}");
    assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
}

#[test]
fn a_hung_child_ends_silently_with_a_parent_that_is_killed_or_interrupted() {
    if is_rerun() {
        return started(&faulty("hang", 1), 1).step(&choices(&[0])).unwrap();
    }
    for (name, whole_group) in [("KILL", ""), ("INT", "-")] {
        let mut parent = rerun().spawn().unwrap();
        let (_, errors) = await_python(&mut parent);
        signal(name, &format!("{whole_group}{}", parent.id()));
        assert!(!parent.wait().unwrap().success());
        // The stream ends only once Python, which shares it, has gone.
        assert_eq!(std::io::read_to_string(errors).unwrap(), "");
    }
}

#[test]
fn a_hang_prints_where_it_was() {
    if is_rerun() {
        let spec = EnvSpec { patience: Duration::from_secs(2), ..faulty("hang", 1) };
        return assert!(started(&spec, 1).step(&choices(&[0])).is_err());
    }
    let errors = String::from_utf8(rerun().output().unwrap().stderr).unwrap();
    assert!(errors.contains("toys.py\", line") && errors.contains("in step"), "{errors}");
}

#[test]
fn time_spent_frozen_is_no_hang() {
    let patience = Duration::from_secs(3);
    if is_rerun() {
        let slow = "print(f'process {__import__(\"os\").getpid()} naps') or \
                    __import__('time').sleep(1) or 7";
        let mut envs = started(&EnvSpec { patience, ..puppet(json!({"reward": slow})) }, 1);
        envs.step(&choices(&[0])).unwrap();
        return assert_eq!(envs.timestep().rewards, [7.0]);
    }
    let mut parent = rerun().spawn().unwrap();
    let (python, _errors) = await_python(&mut parent);
    let both = format!("{} {python}", parent.id());
    signal("STOP", &both);
    thread::sleep(patience + Duration::from_secs(1));
    signal("CONT", &both);
    assert_passed(parent);
}

#[test]
fn dropping_closes_every_copy_and_does_not_wait_for_ever() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let note = format!("open({:?}, 'a').write(str(seed))", log.path());
    let close = format!("{note} and seed == 0 and __import__('time').sleep(1e6)");
    drop(started(&puppet(json!({"close": close})), 3));
    assert_eq!(fs::read_to_string(log.path()).unwrap(), "210");
}

#[test]
fn a_missing_interpreter_is_named() {
    if is_rerun() {
        let phrases = ["cannot run `/absent/python`", "UNDERSTUDY_PYTHON"];
        return assert_refused(&EnvSpec::named("gym:CartPole-v1"), &phrases);
    }
    assert_passed(rerun().env("UNDERSTUDY_PYTHON", "/absent/python").spawn().unwrap());
}

#[test]
fn an_interpreter_without_gymnasium_says_how_to_get_it() {
    if is_rerun() {
        let phrases = ["has no gymnasium", "pip install gymnasium", "UNDERSTUDY_PYTHON"];
        return assert_refused(&EnvSpec::named("gym:CartPole-v1"), &phrases);
    }
    let folder = tempfile::tempdir().unwrap();
    let bare = folder.path().join("python");
    let real = env::var("UNDERSTUDY_PYTHON");
    let real = real.as_deref().unwrap_or("python3");
    fs::write(&bare, format!("#!/bin/sh\necho a banner\nexec '{real}' -E -S \"$@\"\n")).unwrap();
    fs::set_permissions(&bare, fs::Permissions::from_mode(0o755)).unwrap();
    assert_passed(rerun().env("UNDERSTUDY_PYTHON", bare).spawn().unwrap());
}

#[test]
fn pythonpath_is_searched_and_the_working_folder_cannot_replace_gymnasium() {
    if is_rerun() {
        let envs = started(&EnvSpec::named("gym:toys:Parts-v0"), 1);
        return assert!(envs.spaces().masked);
    }
    let folder = tempfile::tempdir().unwrap();
    for name in ["gymnasium.py", "json.py"] {
        fs::write(folder.path().join(name), "raise RuntimeError").unwrap();
    }
    assert_passed(rerun().env("PYTHONPATH", FIXTURES).current_dir(&folder).spawn().unwrap());
}
