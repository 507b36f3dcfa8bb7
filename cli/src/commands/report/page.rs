//! Lays out the report. Maud escapes every text, so only our own charts and styles go in as markup.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plotters::style::RGBColor;
use understudy_common::Figure;

use super::chart::{band, colour, draw};
use super::findings::{Finding, mean};
use super::groups::{Group, differences};
use super::logged::LoggedRun;

/// The page runs no script and fetches nothing.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

/// Each of these is a figure's name in `metrics.jsonl`, and its chart's title.
const EVALUATED: [(&str, &str); 3] = [
    ("mean_return", "Return"),
    ("success_rate", "Success rate"),
    ("demo_distance", "Distance from the demonstrations"),
];
const LOSSES: [(&str, &str); 8] = [
    ("cloning_loss", "Cloning loss"),
    ("held_out_loss", "Held-out loss"),
    ("value_loss", "Value loss"),
    ("policy_loss", "Policy loss"),
    ("reward_loss", "Reward loss"),
    ("inverse_model_loss", "Inverse model's loss"),
    ("discriminator_loss", "Discriminator's loss"),
    ("discriminator_accuracy", "Discriminator's accuracy"),
];
const THROUGHPUT: [(&str, &str); 2] =
    [("env_steps_per_s", "Steps a second"), ("updates_per_s", "Updates a second")];

/// `gifs` has an episode, or the reason for none, for each of the first groups.
pub(super) fn render(
    groups: &[Group],
    findings: &[Finding],
    gifs: &[Result<Vec<u8>>],
) -> Result<String> {
    let names = Vec::from_iter(groups.iter().map(Group::name));
    let title = if let [name] = &names[..] {
        name.clone()
    } else {
        format!("{} runs", runs(groups).count())
    };
    let has_demos = runs(groups).any(|(_, run)| run.demo_return().is_some());
    let has_bands = groups.iter().any(|group| group.runs.len() > 1);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { "Understudy: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { (title) }
                (results(groups))
                h2 { "What looks wrong" }
                @if findings.is_empty() { p { "Nothing stands out." } }
                ul { @for finding in findings { li { b { (finding.run) } ": " (with_code(&finding.text)) } } }
                h2 { "Evaluations" }
                p.legend {
                    @for (index, name) in names.iter().enumerate() { span { (swatch(index)) (name) } }
                    @if has_demos { span { i.swatch.dashed {} "demonstrations" } }
                    @if has_bands { span.aside { "A line is the seeds' mean, and a band their range." } }
                }
                (charts(groups, &EVALUATED, LoggedRun::evaluated, "steps")?)
                @if !gifs.is_empty() { h2 { "An episode" } (episodes(groups, gifs)) }
                h2 { "Losses" }
                (charts(groups, &LOSSES, LoggedRun::logged, "seconds")?)
                h2 { "Throughput" }
                (charts(groups, &THROUGHPUT, LoggedRun::logged, "seconds")?)
                (throughput(groups))
                (configs(groups, &names))
            }
        }
    };
    Ok(page.into_string())
}

/// Lists every run with the index of its group.
fn runs(groups: &[Group]) -> impl Iterator<Item = (usize, &LoggedRun)> {
    groups
        .iter()
        .enumerate()
        .flat_map(|(index, group)| group.runs.iter().map(move |run| (index, run)))
}

fn results(groups: &[Group]) -> Markup {
    let text = |run: &LoggedRun, key: &str| {
        run.config.get(key).and_then(|value| value.as_str()).unwrap_or("–").to_owned()
    };
    html! {
        div.scrolls { table {
            tr {
                th { "Run" } th { "Environment" } th { "Algorithm" }
                @for name in ["Return", "Clone's", "Demonstrations'", "Success", "Distance", "Steps", "Seconds"] {
                    th.number { (name) }
                }
            }
            @for (index, run) in runs(groups) {
                @let clone = run.selection().and_then(|selection| selection.clone);
                tr {
                    td { (swatch(index)) (run.name) } td { (text(run, "env")) } td { (text(run, "algo")) }
                    (figure(run.result("mean_return")))
                    (figure(clone.map(|figures| figures.mean_return)))
                    (figure(run.demo_return()))
                    (cell(run.result("success_rate").map(|rate| format!("{:.0}%", 100.0 * rate))))
                    (figure(run.result("demo_distance")))
                    (whole(Some(run.steps)))
                    (whole(Some(run.seconds)))
                }
            }
        } }
    }
}

/// Draws each figure that any run has logged.
fn charts(
    groups: &[Group],
    figures: &[(&str, &str)],
    series: for<'a> fn(&'a LoggedRun, &str) -> &'a [(f64, f64)],
    unit: &'static str,
) -> Result<Markup> {
    let mut drawn = Vec::new();
    for &(name, title) in figures {
        let of_group =
            |group: &Group| band(&Vec::from_iter(group.runs.iter().map(|run| series(run, name))));
        let bands = Vec::from_iter(groups.iter().map(of_group));
        let demos = groups.iter().filter_map(|group| group.runs[0].demo_return());
        let mut references = Vec::from_iter(demos.filter(|_| name == "mean_return"));
        references.dedup();
        if bands.iter().any(|band| !band.is_empty()) {
            drawn.push((title, draw(&bands, &references, unit)?));
        }
    }
    Ok(html! {
        @if drawn.is_empty() { p { "None has been logged yet." } }
        div.grid { @for (title, svg) in drawn { figure { figcaption { (title) } (PreEscaped(svg)) } } }
    })
}

fn episodes(groups: &[Group], gifs: &[Result<Vec<u8>>]) -> Markup {
    html! {
        div.grid { @for (index, (group, gif)) in groups.iter().zip(gifs).enumerate() {
            figure {
                figcaption { (swatch(index)) (group.runs[0].name) }
                @match gif {
                    Ok(gif) => img alt="The policy plays an episode" src={ "data:image/gif;base64," (BASE64_STANDARD.encode(gif)) };,
                    Err(error) => p.aside { "There is no picture: " (error.to_string()) },
                }
            }
        } }
    }
}

fn throughput(groups: &[Group]) -> Markup {
    let rate =
        |run: &LoggedRun, name: &str| Some(mean(run.logged(name))).filter(|rate| rate.is_finite());
    let advice = |bottleneck: &str| match bottleneck {
        "actors" => "More actors would speed it up.",
        "learner" => "More actors would not speed it up.",
        "network" => "A nearer or wider link to replay would speed it up.",
        "replay" => "Another replay server would speed it up.",
        _ => "",
    };
    html! {
        div.scrolls { table {
            tr { th { "Run" } @for (_, title) in THROUGHPUT { th.number { (title) } } th { "Bottleneck" } }
            @for (index, run) in runs(groups) {
                tr {
                    td { (swatch(index)) (run.name) }
                    @for (name, _) in THROUGHPUT { (whole(rate(run, name))) }
                    td { @match run.bottleneck() {
                        Some((name, share)) => { "The " (name) (format!(", {:.0}% of the time. ", 100.0 * share)) (advice(name)) },
                        None => "–",
                    } }
                }
            }
        } }
    }
}

fn configs(groups: &[Group], names: &[String]) -> Markup {
    let rows = differences(groups);
    let first = &groups[0].runs[0];
    html! {
        @if runs(groups).count() > 1 {
            h2 { "What differs between the configs" }
            @if rows.is_empty() { p { "Nothing does." } } @else {
                div.scrolls { table {
                    tr { th { "Key" } @for (index, name) in names.iter().enumerate() { th { (swatch(index)) (name) } } }
                    @for (key, values) in rows { tr { td { code { (key) } } @for value in values { td { (value) } } } }
                } }
            }
        }
        details {
            summary { "The whole config of " (first.name) }
            pre { @for (key, value) in &first.config { (key) " = " (value.to_string()) "\n" } }
        }
    }
}

/// Sets what lies between backticks as code.
fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn swatch(group: usize) -> Markup {
    let RGBColor(red, green, blue) = colour(group);
    html! { i.swatch style=(format!("border-color: rgb({red} {green} {blue})")) {} }
}

fn figure(value: Option<f64>) -> Markup {
    cell(value.map(|value| Figure(value).to_string()))
}

fn whole(value: Option<f64>) -> Markup {
    cell(value.map(|value| format!("{value:.0}")))
}

fn cell(text: Option<String>) -> Markup {
    html! { td.number { (text.as_deref().unwrap_or("–")) } }
}
