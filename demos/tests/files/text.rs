//! CSV and JSON Lines as people save them.

use understudy_common::{Done, History, Space, Spaces};
use understudy_demos::read;

use crate::support::{assert_says, dict, ends, saved};

const CLEAN: &str =
    "episode,obs_0,obs_1,action,terminated\n0,0.5,-1,1,0\n0,1.25,2,0,1\n1,3,4,1,1\n";

#[test]
fn other_spellings_give_the_same_episodes() {
    let clean = episodes(CLEAN);
    assert_eq!(ends(&clean), [(2, Done::Terminated), (1, Done::Terminated)]);
    assert_eq!(clean[0].observations[0].values::<f32>()[..4], [0.5, -1.0, 1.25, 2.0]);

    let spellings = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t").to_uppercase(),
        CLEAN.replace(',', ";").replace('.', ",").replace('-', "−"),
        CLEAN.replace(',', ", ").replace('\n', ",\n  \n,,,\n"),
        format!("Observations of Monday\nsep=,\n\n{CLEAN}"),
        format!("# {CLEAN}"),
        CLEAN.replace("\n1,", "\nepisode,obs_0,obs_1,action,terminated\n1,"),
        "Terminated,Action Name,Action,State[2],State[1],Episode ID\n\
         false,right,1.0,-1,5e-1,1700000001\nTRUE,left,0,2,1.25,1700000001\nTrue,right,1,4,3,b"
            .to_owned(),
        "obs,action,terminated\n\"[0.5, -1]\",1,0\n[1.25 2.  ],0,1\n\"(3, 4)\",1,1".to_owned(),
        "\u{feff}{\"obs\": [0.5, -1], \"action\": 1, \"terminated\": false}\r\n\r\n\
         {\"action\": 0, \"obs\": [1.25, 2], \"terminated\": true, \"info\": {\"why\": null}}\n\
         {\"obs\": [3, 4], \"action\": 1.0, \"terminated\": 1}"
            .to_owned(),
        "state,action,terminated\n\"[np.float32(0.5), np.float32(-1)]\",np.int64(1),np.False_\n\
         \"array([1.25, 2.], dtype=float32)\",tensor(0),np.True_\n\"tensor([3., 4.])\",1,1"
            .to_owned(),
        CLEAN.replace("obs_", "state_feature_"),
        CLEAN.replace("obs_", "expert_obs_"),
        r#"[
            {"obs": [0.5, -1], "action": 1, "terminated": false},
            {"obs": [1.25, 2], "action": 0, "terminated": true},
            {"obs": [3, 4], "action": 1, "terminated": true}
        ]"#
        .to_owned(),
        r#"{"obs": [[0.5, -1], [1.25, 2], [3, 4]], "action": [1, 0, 1], "terminated": [0, 1, 1]}"#
            .to_owned(),
        r#"{"obs": {"0": [0.5, -1], "9": [1.25, 2], "10": [3, 4]},
            "action": {"0": 1, "9": 0, "10": 1}, "terminated": {"0": 0, "9": 1, "10": 1}}"#
            .to_owned(),
        r#"{"by": "keyboard", "episodes": [
            {"obs": [[0.5, -1], [1.25, 2]], "action": [1, 0], "terminated": [false, true]},
            {"obs": [[3, 4]], "action": [1], "terminated": [true]}
        ]}"#
        .to_owned(),
    ];
    for text in spellings {
        assert_eq!(episodes(&text), clean, "{text}");
    }
}

#[test]
fn parts_of_a_dictionary_are_named_in_both_formats() {
    let observation =
        dict([("arm", Space::vector(&[0.0; 2], &[9.0; 2])), ("cam1", Space::Discrete(4))]);
    let spaces = Spaces::new(observation, Space::Discrete(2));
    for text in [
        "obs/arm_1,obs/cam1,obs/arm_0,terminated\n2,3,1,1",
        r#"{"obs": {"arm": [1, 2], "cam1": 3}, "terminated": true}"#,
        r#"{"obs.arm.0": 1, "obs.arm.1": 2, "obs.cam1": 3, "terminated": true}"#,
    ] {
        let parts = &read(saved(text).path()).unwrap().fit(&spaces).unwrap()[0].observations;
        assert_eq!((parts[0].row(0), parts[1].row(0)), (&[1.0f32, 2.0][..], &[3][..]), "{text}");
    }
}

#[test]
fn faults_name_their_line_and_cause() {
    let cases = [
        ("obs,action\r\n\r\n1,0\r\n2,\r\n", "line 4: `action` is empty"),
        ("obs\rNaN\r", "line 2: `obs` is `NaN`, but must be a finite number"),
        ("obs\n1\n1e39", "line 3: `obs` is `1e39`, but must be a finite number"),
        (
            "obs,action\n0,5,1\n",
            "line 2: the header has 2 fields, but this line, which starts with `0`, has 3",
        ),
        ("obs,action\n1,1\ntotal\n", "starts with `total`, has 1"),
        ("obs;action\n1,234;1\n", "line 2: the comma in `1,234` could mark decimals or thousands"),
        ("obs;action\n0,5;1\n1.234;1\n", "line 3: `obs` makes the decimal mark unclear"),
        ("obs\n[1 2 ... 9]\n", "`...`, which is not a number"),
        ("obs_0,obs_2\n1,2\n", "skip number 1"),
        ("obs_0,Obs 0\n1,2\n", "`obs_0` and `Obs 0` name the same thing"),
        ("obs,state\n1,2\n", "`obs` and `state` name the same thing"),
        ("obs,episode\n1,0\n1,1\n2,0\n", "returns at row 2 to an episode"),
        ("obs,done\n", "it has no rows"),
        ("{\"obs\": 1}\n{\"obs\": NaN}", "line 2: `{\"obs\": NaN}` is not a step"),
        ("{\"obs\": [1, null]}", "line 1: `obs` has `null`"),
        ("{\"obs\": [1, 2]}\n{\"obs\": [1]}", "line 2: `obs` has shape [1], but had [2]"),
        ("{\"obs\": 1}\n{\"obs\": 1, \"done\": true}", "`done`, which the first step lacks"),
        ("{\"obs\": 1, \"action\": 1}\n{\"obs\": 1}", "line 2: `action` is missing"),
        ("obs,reward\n1,[1 1]", "A line holds one step"),
        ("[{\"obs\": 1}, {\"obs\": [1, 2]}]", "item 1: `obs` has shape [2]"),
        ("[{\"obs\": 1}, {\"obs\": 2}", "not valid JSON"),
        ("{\"obs\": [[1], [2, 3]], \"rewards\": [1, 1]}", "the rows of `obs` differ in shape"),
    ];
    for (text, expected) in cases {
        assert_says(&read(saved(text).path()).unwrap_err(), expected);
    }
}

#[test]
fn lines_are_limited_in_length_and_nesting() {
    let cases = [
        (format!("obs\n\"{}", "1".repeat(17 << 20)), "in one line where the limit is 16777216"),
        (
            format!("{{\"obs\": 1}}\n{}", " ".repeat(17 << 20)),
            "one line where the limit is 16777216",
        ),
        (format!("[{{{}", " ".repeat(65 << 20)), "in one item where the limit is 67108864"),
        (format!("{{\"obs\": {}", "[".repeat(1000)), "recursion limit exceeded"),
    ];
    for (text, expected) in cases {
        assert_says(&read(saved(&text).path()).unwrap_err(), expected);
    }
}

fn episodes(text: &str) -> Vec<History> {
    let spaces = Spaces::new(Space::vector(&[0.0; 2], &[9.0; 2]), Space::Discrete(2));
    read(saved(text).path()).unwrap().fit(&spaces).unwrap()
}
